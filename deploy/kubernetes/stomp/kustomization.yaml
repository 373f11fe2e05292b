# Turns on each gateway's port for STOMP, with TLS. List this after the component "cluster", whose Services it changes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: gateway
      spec:
        template:
          spec:
            containers:
              - name: server
                env:
                  - {name: MOORING_STOMP_LISTEN, value: "61613"}
                ports:
                  - {name: stomp, containerPort: 61613, protocol: TCP}
  - target: {kind: Service, name: "gateway(-[0-9]+)?"}
    patch: |
      - op: add
        path: /spec/ports/-
        value: {name: stomp, port: 61613, protocol: TCP}
