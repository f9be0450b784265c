# A StatefulSet. Its claim, `data-ledger-0`, stays when this is deleted.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadPersistent
metadata:
  name: ledger
spec:
  image: busybox:1.37
  command: date >> /data/starts; cat /data/starts; exec sleep 2147483647
  volumes:
    - {name: data, mountPath: /data, size: 100Mi}
