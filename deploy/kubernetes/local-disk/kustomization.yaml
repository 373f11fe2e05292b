# List this after the component "cluster". The gateways keep their working copies on the node's disk
# instead of a volume claim, so they can move to any node, and none waits for another to start.
#
# Kubernetes cannot change these two fields of a StatefulSet that exists. docs/deployment.md says
# how to turn this component on or off later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: gateway
      spec:
        podManagementPolicy: Parallel
        volumeClaimTemplates: null # all durable state is in NATS
        template:
          spec:
            containers:
              - name: server
                resources:
                  # With one gateway of three down, each holds half of queues.total-bytes, and needs free
                  # space for compaction. There is no limit, because the gateway cannot see one: it would
                  # be evicted instead of refusing sends.
                  requests: {ephemeral-storage: 25Gi}
            volumes:
              - name: data
                emptyDir: {}
