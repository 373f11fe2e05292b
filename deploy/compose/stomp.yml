# Turns on the gateway's port for STOMP, with TLS. docs/deployment.md has the details.
#
#   docker compose -f docker-compose.yml -f deploy/compose/stomp.yml up -d
services:
  gateway:
    environment:
      MOORING_STOMP_LISTEN: "61613"
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:61613:61613/tcp
