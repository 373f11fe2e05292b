# Turns on each gateway's port for OpenWire, with TLS. List this after the component "cluster", whose Services it changes.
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
                  - {name: MOORING_OPENWIRE_LISTEN, value: "61616"}
                ports:
                  - {name: openwire, containerPort: 61616, protocol: TCP}
  - target: {kind: Service, name: "gateway(-[0-9]+)?"}
    patch: |
      - op: add
        path: /spec/ports/-
        value: {name: openwire, port: 61616, protocol: TCP}
