# Two Pods on two nodes, of which one runs the command. The Service `broker` follows that one.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadService
metadata:
  name: broker
spec:
  image: busybox:1.37
  command: echo "$SOLOIST_LEADER_ID" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp
  ports: [8080]
  readiness: {tcp: 8080}
  standbys: 1
  leaseDuration: 10s
