// Package credentials tests generated passwords and client certificates with MQTT, STOMP and OpenWire, over real TLS.
package credentials
