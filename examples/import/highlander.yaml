tenant: shop
storageType: db
databaseURL: postgres://shop:example-password@db.example/shop?sslmode=require
workloads:
  processes:
    - name: feed
      image: example/feed:3
      script:
        commands:
          - ./prepare
          - exec ./feed --region "$REGION"
      env: {REGION: eu}
      resources: {cpuRequest: 100m, memoryLimit: 256Mi}
      secrets: [feed-keys]
      sidecars:
        - {name: proxy, image: "example/proxy:1", command: [proxy], args: [--port, 8081]}
  cronJobs:
    - name: invoices
      image: example/invoices:2
      schedule: "15 4 * * *"
      restartPolicy: OnFailure
  services:
    - name: admin
      workloadCRDRef: {apiVersion: highlander.plexobject.io/v1, kind: WorkloadService, name: admin}
  persistentSets:
    - name: queue
      image: example/queue:5
      persistentVolumes:
        - {name: data, mountPath: /var/queue, size: 5Gi}
---
apiVersion: highlander.plexobject.io/v1
kind: WorkloadService
metadata: {name: admin, namespace: default}
spec:
  image: example/admin:7
  ports:
    - {name: web, containerPort: 8080, servicePort: 80}
  healthCheckPath: /ready
  healthCheckPort: 8080
