apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "soloist.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "soloist.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "soloist.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "soloist.selector" . | nindent 20 }}
                # Or the Pods that an upgrade is replacing would drive the new ones onto one node.
                matchLabelKeys: [pod-template-hash]
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "soloist.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --file=/etc/soloist/workloads.json
            - --lease=k8s://
            - --lease-duration={{ .Values.leaseDuration }}
            - --label-pod
            - --observability-listen=0.0.0.0:9400
            - --service-account={{ .Release.Name }}-workload
            - --standby-service-account={{ .Release.Name }}-standby
            - --standby-image={{ include "soloist.image" . }}
            {{- if .Values.watchCrds }}
            - --watch-crds
            - --watch-namespaces={{ include "soloist.namespaces" . }}
            {{- with .Values.allowServiceAccounts }}
            - --allow-service-accounts={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # As variables, so that `kubectl exec ... soloist status` has them too.
            - {name: SOLOIST_GROUP, value: {{ .Values.group | quote }}}
            - {name: SOLOIST_STATE_DIR, value: /var/lib/soloist}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: observe, containerPort: 9400}
          livenessProbe:
            httpGet: {path: /livez, port: observe}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: observe}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/soloist}
            - {name: workloads, mountPath: /etc/soloist, readOnly: true}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: workloads, configMap: {name: {{ .Release.Name }}}}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "soloist.labels" . | nindent 4 }}
data:
  workloads.json: {{ dict "workloads" .Values.workloads | toJson | quote }}
---
# It follows the leader, for `kubectl exec service/{{ .Release.Name }} -- soloist status`.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "soloist.labels" . | nindent 4 }}
spec:
  clusterIP: None
  ports:
    - {name: dashboard, port: 9400}
  selector:
    {{- include "soloist.selector" . | nindent 4 }}
    soloist.dev/leader: {{ .Values.group | quote }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "soloist.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "soloist.selector" . | nindent 6 }}
