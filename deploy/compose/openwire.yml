# Turns on the gateway's port for OpenWire, with TLS. docs/deployment.md has the details.
#
#   docker compose -f docker-compose.yml -f deploy/compose/openwire.yml up -d
services:
  gateway:
    environment:
      MOORING_OPENWIRE_LISTEN: "61616"
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:61616:61616/tcp
