// Package activemq tests `mooring import activemq` from outside, against Debian's ActiveMQ broker.
// The Java program in the folder java fills that broker through its unmodified client.
//
// The tests skip without Java, and with -short.
package activemq
