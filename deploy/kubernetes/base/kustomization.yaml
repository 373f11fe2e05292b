apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespace.yaml
  - balancer.yaml
  - login.yaml
  - gateway.yaml

labels:
  - pairs: {app.kubernetes.io/name: mooring}
    includeSelectors: true

patches:
  - path: pod.yaml
    target: {kind: Deployment|StatefulSet}
