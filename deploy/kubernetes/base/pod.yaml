# The settings that the pods of all tiers share. This is a patch, so its own kind and name are ignored.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-tier
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7480"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: mooring
          env:
            - {name: MOORING_CONFIG, value: /etc/mooring/settings/mooring.yaml}
          ports:
            - {name: http, containerPort: 7480, protocol: TCP}
          # A gateway loads its store before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /etc/mooring/key, readOnly: true}
            - {name: settings, mountPath: /etc/mooring/settings, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: cluster-key, defaultMode: 288} # 0440
        - name: settings
          configMap: {name: settings}
