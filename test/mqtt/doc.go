// Package mqtt tests the MQTT front end through its sockets, on one gateway and in a cluster.
// The clients are Eclipse Paho's for Go and Python, mosquitto's programs, and the bare one in package mqttrig.
package mqtt
