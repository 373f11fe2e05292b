// Package openwire tests the OpenWire front end from outside, with Debian's unmodified ActiveMQ
// client and Spring, and with raw frames.
//
// The folder java/scenarios holds JUnit scenarios. They run on one gateway, in a cluster and, in the long
// tests or with MOORING_ACTIVEMQ=1, on Debian's ActiveMQ broker. MOORING_SCENARIOS is a regular
// expression that chooses among them:
//
//	MOORING_SCENARIOS='Browser|Durable.*offline' go test -v -run 'TestScenarios$' ./test/openwire
//
// The folder java/programs holds the Java side of the tests that Go drives.
package openwire
