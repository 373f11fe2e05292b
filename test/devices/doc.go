// Package devices tests vendor terminals against a real gateway and store, through real sockets.
package devices
