# Starts a Pod every half minute, and never the same slot twice.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadCronJob
metadata:
  name: report
spec:
  resource: k8s://busybox:1.37
  schedule: "*/30 * * * * *"
  command: echo "the report for $SOLOIST_SCHEDULED_TIME"; sleep 5
