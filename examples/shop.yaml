# For an agent with a cluster: soloist agent -f examples/shop.yaml --lease k8s://
# To see its objects without one: soloist render examples/shop.yaml
workloads:
  - type: persistent
    name: orders
    config:
      image: busybox:1.37
      command: date >> /data/index.html; exec httpd -f -p 8080 -h /data
      ports: [8080]
      readiness: {tcp: 8080, interval: 1s}
      volumes:
        - {name: data, mountPath: /data, size: 100Mi}
  - type: service
    name: front
    config:
      image: busybox:1.37
      command: [httpd, -f, -v, -p, 8080, -h, /tmp]
      ports: ["80:8080"]
      dependsOn: [orders]
