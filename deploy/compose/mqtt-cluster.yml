# Turns on MQTT for the second and third gateway of docker-compose.cluster.yml. mqtt.yml does so for the first.
#
#   docker compose -f docker-compose.yml -f docker-compose.cluster.yml -f deploy/compose/mqtt.yml -f deploy/compose/mqtt-cluster.yml up -d
services:
  gateway2:
    environment:
      MOORING_MQTT_LISTEN: "8884"
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:8884:8884/tcp

  gateway3:
    environment:
      MOORING_MQTT_LISTEN: "8885"
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:8885:8885/tcp
