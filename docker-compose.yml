# Three tiers and their Prometheus. docs/deployment.md has the details.
#
#   docker compose up -d                               on loopback only
#   MOORING_ADDRESS=203.0.113.7 docker compose up -d   on that address of this machine
#   docker compose run --rm -T cli token door-7        prints a token
#   docker compose --profile fleet --profile grafana up -d
#   docker compose -f docker-compose.yml -f deploy/compose/mqtt.yml up -d   with MQTT
#
# The syntax is what both Compose v2 and docker-compose 1.29 read.

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-image: &image
  <<: *confined
  image: ${MOORING_IMAGE:-mooring:local}
  pull_policy: never # the service cli builds it
  read_only: true

x-mooring: &mooring
  <<: *image
  restart: unless-stopped
  stop_grace_period: 30s # gateway.drain, and time to close the store
  volumes: ["key:/etc/mooring:ro"]

x-tier: &tier
  <<: *mooring
  depends_on:
    cli: {condition: service_completed_successfully}
  environment:
    MOORING_KEY_FILE: /etc/mooring/cluster.key
    MOORING_ADVERTISE: ${MOORING_ADDRESS:-127.0.0.1}
    MOORING_BALANCERS: balancer
    MOORING_GATEWAYS: gateway

# Clients stand where terminals do, since they are sent to the advertised address.
x-client: &client
  network_mode: host
  healthcheck: {disable: true}
  environment:
    MOORING_KEY_FILE: /etc/mooring/cluster.key
    MOORING_SERVER: ${MOORING_ADDRESS:-127.0.0.1}
    MOORING_GATEWAYS: ${MOORING_ADDRESS:-127.0.0.1}

services:
  # Makes the key on first start, and exits. `docker compose run --rm cli COMMAND` runs any other command.
  cli:
    <<: [*client, *image]
    build:
      context: .
      args:
        GO_IMAGE: ${GO_IMAGE:-golang:1.26}
    entrypoint: [mooring]
    command: keygen --out /etc/mooring/cluster.key --if-absent
    volumes: ["key:/etc/mooring"]

  balancer:
    <<: *tier
    command: lbserver ${MOORING_FLAGS:-}
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:7400:7400/udp
      - ${MOORING_ADDRESS:-127.0.0.1}:7400:7400/tcp

  # A port that is published on an IPv4 address is forwarded by the kernel, which keeps a
  # remote terminal's source address. Servers hand out their own ports, so both sides must match.
  login1:
    <<: *tier
    command: loginserver --login.port 3478 ${MOORING_FLAGS:-}
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:3478-3479:3478-3479/udp

  login2:
    <<: *tier
    command: loginserver --login.port 3480 ${MOORING_FLAGS:-}
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:3480-3481:3480-3481/udp

  gateway:
    <<: *tier
    command: gateway ${MOORING_FLAGS:-}
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:7402:7402/tcp
    volumes: ["key:/etc/mooring:ro", "data:/var/lib/mooring"]

  # It asks for no password, so it stays on loopback whatever MOORING_ADDRESS is.
  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

  grafana:
    <<: *confined
    profiles: [grafana]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mooring.json
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/mooring.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/mooring.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/mooring.json:ro

  fleet:
    <<: [*client, *mooring]
    profiles: [fleet]
    command: mooring simulate ${FLEET_SIZE:-100}
    depends_on: [balancer, login1, login2, gateway]

volumes:
  key:
  data:
  metrics:
