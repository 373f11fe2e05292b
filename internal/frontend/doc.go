// Package frontend holds one package for each protocol that clients speak to a gateway:
//
//   - native is Mooring's own protocol, which Agents speak.
//   - mqtt is MQTT 3.1.1 and 5.
//   - stomp is STOMP 1.0 to 1.2.
//   - openwire is the protocol of ActiveMQ's JMS clients.
//   - tracker hosts the vendors' protocols of GPS trackers, each in a package below it.
//
// A front end only translates. It gives a transport.Listener to the gateway, implements
// transport.Handler for each connection, and turns what it parses into calls of a broker.Session.
// Sockets, TLS, timers and write queues are the transport's job. Call ids, credit, ordering and
// transactions are the Session's. Only native needs no Session, since an Agent does all that itself.
// CONTRIBUTING.md says how to add a protocol.
//
// The package webhook has no listener. It consumes declared subscriptions, and posts their messages over HTTP.
package frontend
