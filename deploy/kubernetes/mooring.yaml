# The settings of all three tiers; mooring.example.yaml lists the rest. A change here restarts them.
key-file: /etc/mooring/key/cluster.key
balancers: [balancers]
gateways: [gateway]
log:
  format: json
gateway:
  drain: 10s # keep well below terminationGracePeriodSeconds
