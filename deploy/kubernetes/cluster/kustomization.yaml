# Three gateways that act as one, on three NATS servers. docs/cluster.md has the details.
# Terminals are sent to gateway-0.DOMAIN, gateway-1.DOMAIN and gateway-2.DOMAIN.
#
# It can be applied over a single gateway, so it must change none of the StatefulSet's immutable
# fields. The gateways therefore keep the volume claims, which now hold their working copies.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - nats.yaml
  - gateways.yaml

configMapGenerator:
  - name: nats
    files: [nats.conf]

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: gateway
      spec:
        replicas: 3
        minReadySeconds: 10 # time for partitions and terminals to move before the next gateway stops
        template:
          spec:
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels: {app.kubernetes.io/component: gateway}
            containers:
              - name: server
                args: ["--advertise=$(POD).$(DOMAIN)"]
                env:
                  - name: POD
                    valueFrom:
                      fieldRef: {fieldPath: metadata.name}
                  - {name: MOORING_CLUSTER_NATS, value: "nats-0.nats,nats-1.nats,nats-2.nats"}
                  - {name: MOORING_CLUSTER_STORAGE, value: 128GiB} # four times queues.total-bytes
                  - {name: MOORING_GATEWAY_PING, value: 2s} # Agents leave a gateway that is silent for three intervals
  # Only login servers and commands still use this Service, and any gateway that is ready can serve them.
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: gateway
      spec:
        type: ClusterIP
        externalTrafficPolicy: null
        publishNotReadyAddresses: null
