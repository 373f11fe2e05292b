# This file holds what differs between deployments. docs/deployment.md has the steps, which include creating the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mooring

resources:
  - base

images:
  - name: mooring
    newName: registry.example.com/mooring
    newTag: "1"

configMapGenerator:
  - name: site
    literals:
      # Terminals are sent to login-0.DOMAIN, login-1.DOMAIN and gateway.DOMAIN.
      - DOMAIN=mooring.example.com
  - name: settings
    files:
      - mooring.yaml

# components:
#   - cluster       # three gateways on NATS, in place of one; if that one has run, add migrate in the same step
#   - migrate       # stops the gateways, and moves the single gateway's store into the cluster
#   - local-disk    # a cluster's gateways use their nodes' disks, and no volume claims
#   - pod-monitor   # for the Prometheus Operator
#   - host-network  # login servers on their nodes' own addresses
#   - mqtt          # the gateways also listen for MQTT, on port 8883
#   - stomp         # the same for STOMP, on 61613
#   - openwire      # the same for Java clients, on 61616
