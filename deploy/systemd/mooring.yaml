# /etc/mooring/mooring.yaml, for every tier on this host. mooring.example.yaml lists all settings.
# As it stands, the tiers serve this host alone. To serve terminals, fill in and uncomment:
#host: 0.0.0.0
#advertise: host1.example.com # this host, as terminals reach it
#balancers: [mooring.example.com] # every balancer; a name stands for all its addresses

# To let the gateway serve other protocols too, with TLS, uncomment those that you need:
#mqtt: {listen: 8883}
#stomp: {listen: 61613}
#openwire: {listen: 61616}
