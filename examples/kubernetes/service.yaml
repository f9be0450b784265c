# A Deployment, and a Service named `web`.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadService
metadata:
  name: web
spec:
  image: busybox:1.37
  command: echo hello > /tmp/index.html; exec httpd -f -v -p 8080 -h /tmp
  ports: ["80:8080"]
  readiness: {http: "http://localhost:8080/", interval: 1s}
