apiVersion: apps/v1
kind: Deployment
metadata:
  name: balancer
spec:
  replicas: 2
  # A new balancer is ready as soon as one server has found it in DNS, but DNS caches may hide it
  # from the other servers for 30 s.
  minReadySeconds: 35
  selector:
    matchLabels: {app.kubernetes.io/component: balancer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: balancer}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: balancer}
      containers:
        - name: server
          command: [lbserver]
          ports:
            - {name: locate, containerPort: 7400, protocol: UDP}
          # The balancer keeps answering until the load balancer has stopped sending traffic to it.
          lifecycle:
            preStop:
              sleep: {seconds: 15}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
---
# This is the only address that terminals are configured with.
apiVersion: v1
kind: Service
metadata:
  name: balancer
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/component: balancer}
  ports:
    - {name: udp, port: 7400, protocol: UDP}
    - {name: tcp, port: 7400, protocol: TCP}
---
# Servers report to every balancer, so this name resolves to all of them. A balancer is not ready
# until it has had a report, so the name must include those that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: balancers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: balancer}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: balancer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: balancer}
