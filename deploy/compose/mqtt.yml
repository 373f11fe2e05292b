# Turns on the gateway's port for MQTT, with TLS. docs/deployment.md has the details.
#
#   docker compose -f docker-compose.yml -f deploy/compose/mqtt.yml up -d
services:
  gateway:
    environment:
      MOORING_MQTT_LISTEN: "8883"
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:8883:8883/tcp
