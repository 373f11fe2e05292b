# Runs each login server on its node's own address, with no load balancer between it and the
# terminals. Label the nodes that terminals can reach at that address: mooring/login=true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: login
      spec:
        template:
          spec:
            hostNetwork: true
            dnsPolicy: ClusterFirstWithHostNet
            nodeSelector: {mooring/login: "true"}
            containers:
              - name: server
                args: ["--advertise=$(NODE)"]
                env:
                  - name: NODE
                    valueFrom:
                      fieldRef: {fieldPath: status.hostIP}
  - target: {kind: Service, name: "login-[0-9]+"}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata:
        name: every-login-server
  # No stricter level allows hostNetwork. The pods keep their own security context.
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: mooring
        labels:
          pod-security.kubernetes.io/enforce: privileged
