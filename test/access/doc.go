// Package access tests who gets in: every kind of listener, revocation and renewal, on servers in this process.
package access
