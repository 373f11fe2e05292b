# Turns on a listener for GT06 trackers, which accepts those that are registered. docs/devices.md has the details.
#
#   docker compose -f docker-compose.yml -f deploy/compose/trackers.yml up -d
services:
  gateway:
    environment:
      MOORING_DEVICES: '[{protocol: gt06, listen: "0.0.0.0:7612", allow: []}]'
    ports:
      - ${MOORING_ADDRESS:-127.0.0.1}:7612:7612/tcp
