# The balancer sends a terminal to a particular gateway, so each gateway has its own address.
apiVersion: v1
kind: Service
metadata:
  name: gateway-0
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true # a gateway that has lost NATS still serves its own terminals
  selector: {statefulset.kubernetes.io/pod-name: gateway-0}
  ports:
    - {name: links, port: 7402, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway-1
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: gateway-1}
  ports:
    - {name: links, port: 7402, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway-2
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: gateway-2}
  ports:
    - {name: links, port: 7402, protocol: TCP}
