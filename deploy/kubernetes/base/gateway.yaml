apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gateway
spec:
  replicas: 1 # for more, use the component "cluster"; without it they would share neither routes nor queues
  serviceName: gateways
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: server
          command: [gateway]
          args: ["--advertise=gateway.$(DOMAIN)"]
          envFrom:
            - configMapRef: {name: site}
          env:
            - {name: GOMEMLIMIT, value: 3500MiB} # collect garbage harder before the memory limit kills the pod
            - {name: MOORING_SERVER, value: balancer} # for kubectl exec
          ports:
            - {name: links, containerPort: 7402, protocol: TCP}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/mooring}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi} # queues.total-bytes, plus free space for compaction
---
apiVersion: v1
kind: Service
metadata:
  name: gateways
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  # A full disk fails the readiness probe, but consumers must still be able to connect in order to empty it.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: gateway}
  ports:
    - {name: links, port: 7402, protocol: TCP}
---
# The only gateway may be evicted, because Agents reconnect and resend. A budget of 0 would block every node drain.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
