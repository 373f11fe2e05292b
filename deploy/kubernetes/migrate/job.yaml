apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  # The first tries fail while the gateway is still stopping or NATS is still starting. Repeating is safe.
  backoffLimit: 8
  template:
    metadata:
      labels: {app.kubernetes.io/name: mooring, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never # so that the log of each try is kept
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: mooring
          command: [mooring, migrate]
          # The cluster settings must be those of the gateways, in ../cluster/kustomization.yaml.
          env:
            - {name: MOORING_CONFIG, value: /etc/mooring/settings/mooring.yaml}
            - {name: MOORING_CLUSTER_NATS, value: "nats-0.nats,nats-1.nats,nats-2.nats"}
            - {name: MOORING_CLUSTER_STORAGE, value: 128GiB}
            - {name: GOMEMLIMIT, value: 3500MiB}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/mooring}
            - {name: settings, mountPath: /etc/mooring/settings, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-gateway-0}
        - name: settings
          configMap: {name: settings}
