apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: login
spec:
  replicas: 2 # each needs its own Service, below
  serviceName: login
  podManagementPolicy: Parallel
  minReadySeconds: 30 # time for the terminals of one server to log in again before the next one stops
  selector:
    matchLabels: {app.kubernetes.io/component: login}
  template:
    metadata:
      labels: {app.kubernetes.io/component: login}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: login}
      containers:
        - name: server
          command: [loginserver]
          args: ["--advertise=$(POD).$(DOMAIN)"]
          envFrom:
            - configMapRef: {name: site}
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: login, containerPort: 3478, protocol: UDP}
            - {name: second, containerPort: 3479, protocol: UDP}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: login
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: login}
---
# A login session lives in one server, so each server has its own address. The policy Local preserves the
# terminals' source addresses. Readiness is ignored, because the balancers decide which server gets new terminals.
apiVersion: v1
kind: Service
metadata:
  name: login-0
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: login-0}
  ports:
    - {name: login, port: 3478, protocol: UDP}
    - {name: second, port: 3479, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata:
  name: login-1
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: login-1}
  ports:
    - {name: login, port: 3478, protocol: UDP}
    - {name: second, port: 3479, protocol: UDP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: login
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: login}
