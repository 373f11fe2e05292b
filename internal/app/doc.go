// Package app holds no code. The packages below it turn Mooring's parts into programs that an operator can run.
//
//   - activemq moves the queues of a running ActiveMQ broker into Mooring.
//   - cli is the command line of mooring, lbserver, loginserver and gateway.
//   - config loads and validates the settings of all those programs.
//   - console serves the web console and its JSON API.
//   - endpoint serves /metrics, /healthz and /readyz over HTTP.
//   - gateway assembles a gateway from the broker and its front ends.
//   - simulator simulates Agents and trackers, for demos and load tests.
package app
