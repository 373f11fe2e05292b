// Package stomp tests the STOMP front end from outside: with Debian's python3-stomp, with
// raw frames, and with the Python and browser examples.
package stomp
