apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadbatches.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadBatch
    plural: workloadbatches
    singular: workloadbatch
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Job, JobSet, TrainJob or PyTorchJob, created once for each version.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A Job, JobSet, TrainJob or PyTorchJob, created once for each version.
            properties:
              command:
                description: >-
                  What each Pod's first container runs. A string runs under /bin/sh -c; a list
                  runs as it is.
                x-kubernetes-preserve-unknown-fields: true
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to each Pod's first container.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long its Pods get between their stop signal and the kill. The object's own
                  by default.
                x-kubernetes-preserve-unknown-fields: true
              labels:
                description: Labels for it and its Pods, also shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              namespace:
                description: Its namespace. The agent's by default.
                type: string
              nodeAffinity:
                description: A node affinity, as in a Pod, that its Pods must meet too.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              nodeSelector:
                description: Labels that its Pods' nodes must have too.
                x-kubernetes-preserve-unknown-fields: true
              nodes:
                description: How many nodes to resize it to.
                minimum: 0
                type: integer
              object:
                description: The job, with its `apiVersion`, `kind` and `spec`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                description: Taints that its Pods tolerate too.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              version:
                description: >-
                  It is created once for each of these. By default, a hash of the other fields
                  but `dependsOn`.
                x-kubernetes-preserve-unknown-fields: true
            required:
            - object
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadcronjobs.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadCronJob
    plural: workloadcronjobs
    singular: workloadcronjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.details.nextRun
      name: Next run
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A command that runs on a schedule.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A command that runs on a schedule.
            properties:
              annotations:
                description: A Pod's annotations.
                x-kubernetes-preserve-unknown-fields: true
              command:
                description: >-
                  What to run. A string runs under /bin/sh -c; a list runs as it is. An image's
                  own by default.
                x-kubernetes-preserve-unknown-fields: true
              concurrency:
                description: "What happens when a slot comes while a run is under way. One of: forbid, replace, allow."
                pattern: ^(?i)(forbid|replace|allow)$
                type: string
              configMaps:
                description: "ConfigMaps for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to its environment.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long it gets between its stop signal and the kill. The agent's --grace by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              imagePullSecrets:
                description: The Secrets with which a Pod's images are pulled.
                items:
                  type: string
                type: array
              input:
                description: Each key becomes a variable. What is not text arrives as JSON.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              labels:
                description: Notes for people and tools, shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              missed:
                description: "What happens to slots that came while nobody led. One of: latest, skip."
                pattern: ^(?i)(latest|skip)$
                type: string
              mounts:
                description: Paths of the host, or volumes by name, each as `SOURCE:TARGET[:ro]`.
                items:
                  type: string
                type: array
              namespace:
                description: A Pod's namespace. The agent's by default.
                type: string
              network:
                description: A container's network.
                type: string
              nodeSelector:
                description: The labels that a Pod's node must have.
                x-kubernetes-preserve-unknown-fields: true
              onInterrupt:
                description: "What happens to a run that was cut short, as by a failover. One of: skip, rerun."
                pattern: ^(?i)(skip|rerun)$
                type: string
              ports:
                description: Its ports, each as `[[IP:]HOST_PORT:]PORT[/udp]`.
                items:
                  x-kubernetes-int-or-string: true
                type: array
              pullPolicy:
                description: "When its image is pulled. If it is not present, by default. One of: always, if-not-present, never."
                pattern: ^(?i)(always|if[-_]?not[-_]?present|never)$
                type: string
              resource:
                description: What to run, as k8s://IMAGE.
                type: string
              resources:
                description: How much CPU and memory it may use.
                properties:
                  cpu:
                    description: Short for `limits.cpu`.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that it may use, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Short for `limits.memory`.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What is set aside for it, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              retries:
                description: How often a failure is tried again.
                minimum: 0
                type: integer
              schedule:
                description: "When it runs: five fields as in a crontab, six with seconds first, or @daily and the like."
                type: string
              secretRefs:
                description: "Secrets for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              secrets:
                description: Secrets, which it reads from the JSON file named in _CREDENTIALS.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: A Pod's service account.
                type: string
              sidecars:
                description: Containers that start before a Pod's main one, and end after it.
                items:
                  description: A container beside a Pod's main one. It has the same mounts.
                  properties:
                    command:
                      description: What it runs, in place of the image's own command.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Its variables.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Its image.
                      type: string
                    name:
                      description: Its name within the Pod.
                      type: string
                    resources:
                      description: How much it may use.
                      properties:
                        cpu:
                          description: Short for `limits.cpu`.
                          x-kubernetes-preserve-unknown-fields: true
                        limits:
                          description: The most that it may use, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Short for `limits.memory`.
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: What is set aside for it, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - image
                  type: object
                type: array
              suspend:
                description: Start no runs, except those that are triggered.
                type: boolean
              timeZone:
                description: The schedule's time zone, such as Europe/Berlin.
                type: string
              timeout:
                description: How long each attempt may take, with its start. No limit by default.
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                description: The taints that a Pod tolerates.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              user:
                description: "Whom it runs as: USER or USER:GROUP, by name or number. By default the agent's user, or the image's."
                x-kubernetes-int-or-string: true
              workingDir:
                description: Where it starts. By default the manifest's folder, or the image's.
                type: string
            required:
            - resource
            - schedule
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpersistents.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadPersistent
    plural: workloadpersistents
    singular: workloadpersistent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A StatefulSet, its headless Service and its volume claims.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A StatefulSet, its headless Service and its volume claims.
            properties:
              annotations:
                description: A Pod's annotations.
                x-kubernetes-preserve-unknown-fields: true
              command:
                description: >-
                  What to run. A string runs under /bin/sh -c; a list runs as it is. The image's
                  own by default.
                x-kubernetes-preserve-unknown-fields: true
              configMaps:
                description: "ConfigMaps for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to its environment.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long it gets between its stop signal and the kill. The agent's --grace by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: The image that it runs.
                type: string
              imagePullSecrets:
                description: The Secrets with which a Pod's images are pulled.
                items:
                  type: string
                type: array
              labels:
                description: Labels for its objects and Pods, also shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              leaseDuration:
                description: How long standbys wait for a silent Pod. 15s by default.
                x-kubernetes-preserve-unknown-fields: true
              liveness:
                description: Tells when it must be restarted.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              mounts:
                description: Paths of the host, or volumes by name, each as `SOURCE:TARGET[:ro]`.
                items:
                  type: string
                type: array
              namespace:
                description: A Pod's namespace. The agent's by default.
                type: string
              network:
                description: A container's network.
                type: string
              nodeSelector:
                description: The labels that a Pod's node must have.
                x-kubernetes-preserve-unknown-fields: true
              ports:
                description: Its Service's ports, each as `[SERVICE_PORT:]PORT[/udp]`.
                items:
                  x-kubernetes-int-or-string: true
                type: array
              pullPolicy:
                description: "When its image is pulled. If it is not present, by default. One of: always, if-not-present, never."
                pattern: ^(?i)(always|if[-_]?not[-_]?present|never)$
                type: string
              readiness:
                description: Tells when it is ready, for its Service, its dependents and its status.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              replicas:
                description: How many copies run.
                minimum: 0
                type: integer
              resources:
                description: How much CPU and memory it may use.
                properties:
                  cpu:
                    description: Short for `limits.cpu`.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that it may use, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Short for `limits.memory`.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What is set aside for it, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              secretRefs:
                description: "Secrets for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              serviceAccount:
                description: A Pod's service account.
                type: string
              sidecars:
                description: Containers that start before a Pod's main one, and end after it.
                items:
                  description: A container beside a Pod's main one. It has the same mounts.
                  properties:
                    command:
                      description: What it runs, in place of the image's own command.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Its variables.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Its image.
                      type: string
                    name:
                      description: Its name within the Pod.
                      type: string
                    resources:
                      description: How much it may use.
                      properties:
                        cpu:
                          description: Short for `limits.cpu`.
                          x-kubernetes-preserve-unknown-fields: true
                        limits:
                          description: The most that it may use, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Short for `limits.memory`.
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: What is set aside for it, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - image
                  type: object
                type: array
              standbys:
                description: How many further Pods wait on other nodes, to take over within the lease.
                minimum: 0
                type: integer
              tolerations:
                description: The taints that a Pod tolerates.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              user:
                description: "Whom it runs as: UID or UID:GID. The image's user by default."
                x-kubernetes-int-or-string: true
              volumes:
                description: Its volumes. Their claims are never deleted.
                items:
                  description: A volume claim, and where it is mounted.
                  properties:
                    accessMode:
                      description: "Who can mount it. All Pods share a ReadWriteMany claim, unless it is perPod. One of: ReadWriteOnce, ReadWriteOncePod, ReadWriteMany."
                      pattern: >-
                        ^(?i)(read[-_]?write[-_]?once|read[-_]?write[-_]?once[-_]?pod|read[-_]?write[-_]?many)$
                      type: string
                    mountPath:
                      description: Where it is mounted.
                      type: string
                    name:
                      description: Its name, with which its claims' names begin.
                      type: string
                    perPod:
                      description: Each Pod has a claim of its own, so a standby does not see the others' data.
                      type: boolean
                    size:
                      description: How large it is, such as 10Gi.
                      x-kubernetes-preserve-unknown-fields: true
                    storageClassName:
                      description: Its storage class. The cluster's default class by default.
                      type: string
                  required:
                  - name
                  - mountPath
                  - size
                  type: object
                type: array
              workingDir:
                description: Where it starts. The image's folder by default.
                type: string
            required:
            - image
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadprocesses.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadProcess
    plural: workloadprocesses
    singular: workloadprocess
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A command that runs until it is stopped.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A command that runs until it is stopped.
            properties:
              annotations:
                description: A Pod's annotations.
                x-kubernetes-preserve-unknown-fields: true
              backoff:
                description: The pauses between restarts.
                properties:
                  initial:
                    description: >-
                      The pause before the second restart in a row; the first is immediate. It
                      doubles each time.
                    x-kubernetes-preserve-unknown-fields: true
                  max:
                    description: The longest pause.
                    x-kubernetes-preserve-unknown-fields: true
                  resetAfter:
                    description: A run that lasts this long is stable, and the count starts afresh.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              command:
                description: >-
                  What to run. A string runs under /bin/sh -c; a list runs as it is. An image's
                  own by default.
                x-kubernetes-preserve-unknown-fields: true
              configMaps:
                description: "ConfigMaps for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              coolDown:
                description: >-
                  How long the agent stays out of the election after stepping down. One lease by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to its environment.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long it gets between its stop signal and the kill. The agent's --grace by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              imagePullSecrets:
                description: The Secrets with which a Pod's images are pulled.
                items:
                  type: string
                type: array
              labels:
                description: Notes for people and tools, shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              liveness:
                description: Tells when it has become unhealthy.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              maxRestarts:
                description: >-
                  How many restarts in a row, with no stable run between them, before it is given
                  up.
                minimum: 0
                type: integer
              mounts:
                description: Paths of the host, or volumes by name, each as `SOURCE:TARGET[:ro]`.
                items:
                  type: string
                type: array
              namespace:
                description: A Pod's namespace. The agent's by default.
                type: string
              network:
                description: A container's network.
                type: string
              nodeSelector:
                description: The labels that a Pod's node must have.
                x-kubernetes-preserve-unknown-fields: true
              onUnhealthy:
                description: "What to do when its liveness probe fails, or it fails and will not be restarted. One of: restart, step-down."
                pattern: ^(?i)(restart|step[-_]?down)$
                type: string
              ports:
                description: Its ports, each as `[[IP:]HOST_PORT:]PORT[/udp]`.
                items:
                  x-kubernetes-int-or-string: true
                type: array
              pullPolicy:
                description: "When its image is pulled. If it is not present, by default. One of: always, if-not-present, never."
                pattern: ^(?i)(always|if[-_]?not[-_]?present|never)$
                type: string
              readiness:
                description: Tells when it is ready, for its dependents and its status.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              resource:
                description: What to run, as k8s://IMAGE.
                type: string
              resources:
                description: How much CPU and memory it may use.
                properties:
                  cpu:
                    description: Short for `limits.cpu`.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that it may use, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Short for `limits.memory`.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What is set aside for it, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              restart:
                description: "When it is started again. One of: always, on-failure, never."
                pattern: ^(?i)(always|on[-_]?failure|never)$
                type: string
              secretRefs:
                description: "Secrets for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              secrets:
                description: Secrets, which it reads from the JSON file named in _CREDENTIALS.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: A Pod's service account.
                type: string
              sidecars:
                description: Containers that start before a Pod's main one, and end after it.
                items:
                  description: A container beside a Pod's main one. It has the same mounts.
                  properties:
                    command:
                      description: What it runs, in place of the image's own command.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Its variables.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Its image.
                      type: string
                    name:
                      description: Its name within the Pod.
                      type: string
                    resources:
                      description: How much it may use.
                      properties:
                        cpu:
                          description: Short for `limits.cpu`.
                          x-kubernetes-preserve-unknown-fields: true
                        limits:
                          description: The most that it may use, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Short for `limits.memory`.
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: What is set aside for it, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - image
                  type: object
                type: array
              stopSignal:
                description: The signal that asks it to stop.
                x-kubernetes-int-or-string: true
              tolerations:
                description: The taints that a Pod tolerates.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              user:
                description: "Whom it runs as: USER or USER:GROUP, by name or number. By default the agent's user, or the image's."
                x-kubernetes-int-or-string: true
              workingDir:
                description: Where it starts. By default the manifest's folder, or the image's.
                type: string
            required:
            - resource
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadservices.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadService
    plural: workloadservices
    singular: workloadservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Deployment and its Service.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A Deployment and its Service.
            properties:
              annotations:
                description: A Pod's annotations.
                x-kubernetes-preserve-unknown-fields: true
              command:
                description: >-
                  What to run. A string runs under /bin/sh -c; a list runs as it is. The image's
                  own by default.
                x-kubernetes-preserve-unknown-fields: true
              configMaps:
                description: "ConfigMaps for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to its environment.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long it gets between its stop signal and the kill. The agent's --grace by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: The image that it runs.
                type: string
              imagePullSecrets:
                description: The Secrets with which a Pod's images are pulled.
                items:
                  type: string
                type: array
              labels:
                description: Labels for its objects and Pods, also shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              leaseDuration:
                description: How long standbys wait for a silent Pod. 15s by default.
                x-kubernetes-preserve-unknown-fields: true
              liveness:
                description: Tells when it must be restarted.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              mounts:
                description: Paths of the host, or volumes by name, each as `SOURCE:TARGET[:ro]`.
                items:
                  type: string
                type: array
              namespace:
                description: A Pod's namespace. The agent's by default.
                type: string
              network:
                description: A container's network.
                type: string
              nodeSelector:
                description: The labels that a Pod's node must have.
                x-kubernetes-preserve-unknown-fields: true
              ports:
                description: Its Service's ports, each as `[SERVICE_PORT:]PORT[/udp]`.
                items:
                  x-kubernetes-int-or-string: true
                type: array
              pullPolicy:
                description: "When its image is pulled. If it is not present, by default. One of: always, if-not-present, never."
                pattern: ^(?i)(always|if[-_]?not[-_]?present|never)$
                type: string
              readiness:
                description: Tells when it is ready, for its Service, its dependents and its status.
                properties:
                  exec:
                    description: A command that must exit with code 0. It runs as the workload does.
                    x-kubernetes-preserve-unknown-fields: true
                  failureThreshold:
                    description: How many checks in a row must fail.
                    minimum: 0
                    type: integer
                  http:
                    description: An http:// URL that must answer a GET with a status from 200 to 399.
                    type: string
                  initialDelay:
                    description: The pause before the first check.
                    x-kubernetes-preserve-unknown-fields: true
                  interval:
                    description: The pause between checks.
                    x-kubernetes-preserve-unknown-fields: true
                  tcp:
                    description: A HOST:PORT, or a port of localhost, that must accept a connection.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: How long one check may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              replicas:
                description: How many copies run.
                minimum: 0
                type: integer
              resources:
                description: How much CPU and memory it may use.
                properties:
                  cpu:
                    description: Short for `limits.cpu`.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that it may use, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Short for `limits.memory`.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What is set aside for it, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              secretRefs:
                description: "Secrets for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              serviceAccount:
                description: A Pod's service account.
                type: string
              sidecars:
                description: Containers that start before a Pod's main one, and end after it.
                items:
                  description: A container beside a Pod's main one. It has the same mounts.
                  properties:
                    command:
                      description: What it runs, in place of the image's own command.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Its variables.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Its image.
                      type: string
                    name:
                      description: Its name within the Pod.
                      type: string
                    resources:
                      description: How much it may use.
                      properties:
                        cpu:
                          description: Short for `limits.cpu`.
                          x-kubernetes-preserve-unknown-fields: true
                        limits:
                          description: The most that it may use, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Short for `limits.memory`.
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: What is set aside for it, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - image
                  type: object
                type: array
              standbys:
                description: How many further Pods wait on other nodes, to take over within the lease.
                minimum: 0
                type: integer
              tolerations:
                description: The taints that a Pod tolerates.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              user:
                description: "Whom it runs as: UID or UID:GID. The image's user by default."
                x-kubernetes-int-or-string: true
              workingDir:
                description: Where it starts. The image's folder by default.
                type: string
            required:
            - image
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadtasks.soloist.dev
spec:
  group: soloist.dev
  names:
    categories:
    - soloist
    kind: WorkloadTask
    plural: workloadtasks
    singular: workloadtask
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A command that runs to success once for each version, across leaders.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A command that runs to success once for each version, across leaders.
            properties:
              annotations:
                description: A Pod's annotations.
                x-kubernetes-preserve-unknown-fields: true
              command:
                description: >-
                  What to run. A string runs under /bin/sh -c; a list runs as it is. An image's
                  own by default.
                x-kubernetes-preserve-unknown-fields: true
              configMaps:
                description: "ConfigMaps for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              dependsOn:
                description: Workloads that must be ready before it starts, and that stop after it.
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: Variables to add to its environment.
                x-kubernetes-preserve-unknown-fields: true
              gracePeriod:
                description: >-
                  How long it gets between its stop signal and the kill. The agent's --grace by
                  default.
                x-kubernetes-preserve-unknown-fields: true
              imagePullSecrets:
                description: The Secrets with which a Pod's images are pulled.
                items:
                  type: string
                type: array
              input:
                description: Each key becomes a variable. What is not text arrives as JSON.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              labels:
                description: Notes for people and tools, shown with its status.
                x-kubernetes-preserve-unknown-fields: true
              mounts:
                description: Paths of the host, or volumes by name, each as `SOURCE:TARGET[:ro]`.
                items:
                  type: string
                type: array
              namespace:
                description: A Pod's namespace. The agent's by default.
                type: string
              network:
                description: A container's network.
                type: string
              nodeSelector:
                description: The labels that a Pod's node must have.
                x-kubernetes-preserve-unknown-fields: true
              ports:
                description: Its ports, each as `[[IP:]HOST_PORT:]PORT[/udp]`.
                items:
                  x-kubernetes-int-or-string: true
                type: array
              pullPolicy:
                description: "When its image is pulled. If it is not present, by default. One of: always, if-not-present, never."
                pattern: ^(?i)(always|if[-_]?not[-_]?present|never)$
                type: string
              resource:
                description: What to run, as k8s://IMAGE.
                type: string
              resources:
                description: How much CPU and memory it may use.
                properties:
                  cpu:
                    description: Short for `limits.cpu`.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: The most that it may use, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Short for `limits.memory`.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What is set aside for it, by name.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              retries:
                description: How often a failure is tried again.
                minimum: 0
                type: integer
              secretRefs:
                description: "Secrets for a Pod: `NAME` for variables, or `NAME:/FOLDER` for files."
                items:
                  type: string
                type: array
              secrets:
                description: Secrets, which it reads from the JSON file named in _CREDENTIALS.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              serviceAccount:
                description: A Pod's service account.
                type: string
              sidecars:
                description: Containers that start before a Pod's main one, and end after it.
                items:
                  description: A container beside a Pod's main one. It has the same mounts.
                  properties:
                    command:
                      description: What it runs, in place of the image's own command.
                      x-kubernetes-preserve-unknown-fields: true
                    env:
                      description: Its variables.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Its image.
                      type: string
                    name:
                      description: Its name within the Pod.
                      type: string
                    resources:
                      description: How much it may use.
                      properties:
                        cpu:
                          description: Short for `limits.cpu`.
                          x-kubernetes-preserve-unknown-fields: true
                        limits:
                          description: The most that it may use, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Short for `limits.memory`.
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: What is set aside for it, by name.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  - image
                  type: object
                type: array
              timeout:
                description: How long each attempt may take, with its start. No limit by default.
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                description: The taints that a Pod tolerates.
                items:
                  description: A taint that a Pod tolerates, as in Kubernetes.
                  properties:
                    effect:
                      description: "One of: NoSchedule, PreferNoSchedule, NoExecute."
                      pattern: ^(?i)(no[-_]?schedule|prefer[-_]?no[-_]?schedule|no[-_]?execute)$
                      type: string
                    key:
                      type: string
                    operator:
                      description: "One of: Equal, Exists."
                      pattern: ^(?i)(equal|exists)$
                      type: string
                    tolerationSeconds:
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              user:
                description: "Whom it runs as: USER or USER:GROUP, by name or number. By default the agent's user, or the image's."
                x-kubernetes-int-or-string: true
              version:
                description: >-
                  It runs once for each of these. By default, a hash of the fields that say what
                  it does.
                x-kubernetes-preserve-unknown-fields: true
              workingDir:
                description: Where it starts. By default the manifest's folder, or the image's.
                type: string
            required:
            - resource
            type: object
          status:
            description: How it is doing, as the group's leader last wrote.
            properties:
              appliedSpec:
                description: The spec that runs, which is an earlier one while the latest is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The condition Ready.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it is about.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              details:
                description: Facts that depend on its kind.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              group:
                description: The group that runs it, which cannot change.
                type: string
              observedGeneration:
                description: The latest generation that the leader has looked at.
                type: integer
              phase:
                description: Where the version that runs is in its life.
                type: string
              restarts:
                description: How often it has been restarted.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
