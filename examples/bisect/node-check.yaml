# For `soloist bisect`. It stands in for a real test, and fails on the node n3.
apiVersion: batch/v1
kind: Job
metadata:
  name: node-check
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: check
          image: busybox:1.37
          command: [sh, -c, 'if [ "$NODE" = n3 ]; then echo "uncorrectable ECC error"; exit 1; fi']
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
