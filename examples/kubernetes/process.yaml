# One Pod, which is replaced only once it is known to have ended.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadProcess
metadata:
  name: poller
spec:
  resource: k8s://busybox:1.37
  command: while sleep 5; do echo "polling with the token $SOLOIST_FENCING_TOKEN"; done
