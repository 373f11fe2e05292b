apiVersion: v1
kind: Namespace
metadata:
  name: mooring
  labels:
    pod-security.kubernetes.io/enforce: restricted
