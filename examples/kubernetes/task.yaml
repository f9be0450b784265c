# Runs to success once for each version, and is Ready after that.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadTask
metadata:
  name: migrate
spec:
  resource: k8s://busybox:1.37
  command: echo "migrating to $SCHEMA"; sleep 5
  input: {SCHEMA: 3}
