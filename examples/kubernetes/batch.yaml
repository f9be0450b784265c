# A Job that is created once for each version, and is Ready when it has succeeded.
apiVersion: soloist.dev/v1alpha1
kind: WorkloadBatch
metadata:
  name: train
spec:
  nodes: 2
  object:
    apiVersion: batch/v1
    kind: Job
    spec:
      completionMode: Indexed
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: train
              image: busybox:1.37
              command: [sh, -c, 'echo "training as rank $JOB_COMPLETION_INDEX"; sleep 3']
