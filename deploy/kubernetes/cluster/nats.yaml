apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  replicas: 3
  serviceName: nats
  podManagementPolicy: Parallel # no server becomes ready until another one is running
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          # If two servers shared a machine, losing it would lose the majority.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: nats}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: nats:2.15.3
          args:
            - --config=/etc/nats/nats.conf
            - --name=$(POD)
            - --store_dir=/data
            - --routes=nats://nats-0.nats:6222,nats://nats-1.nats:6222,nats://nats-2.nats:6222
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: GOMEMLIMIT, value: 1750MiB}
          ports:
            - {name: clients, containerPort: 4222, protocol: TCP}
            - {name: routes, containerPort: 6222, protocol: TCP}
            - {name: http, containerPort: 8222, protocol: TCP}
          startupProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # This passes once the server's logs have caught up, so an upgrade waits for that before it stops the next server.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: settings
          configMap: {name: nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi} # NATS uses up to three quarters; keep MOORING_CLUSTER_STORAGE below that
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the servers must find each other to become ready
  selector: {app.kubernetes.io/name: nats}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
---
# Anyone who can reach NATS can read and forge every message, so only the gateways may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nats}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: clients}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mooring, app.kubernetes.io/component: gateway}
    - ports: [{port: routes}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: nats}
