# Moves a single gateway's store into the cluster. List it after the component "cluster", apply, and
# remove it again once the Job is complete. docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - job.yaml

patches:
  # migrate refuses a store that is in use, and a cluster in which a gateway runs.
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: gateway
      spec:
        replicas: 0
  - target: {kind: NetworkPolicy, name: nats}
    patch: |
      - op: add
        path: /spec/ingress/0/from/-
        value:
          podSelector:
            matchLabels: {app.kubernetes.io/name: mooring, app.kubernetes.io/component: migrate}
