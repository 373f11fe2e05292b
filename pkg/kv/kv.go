// Package kv is a client of a gateway's key-value table: a small table of fixed-size keys and
// values, which devices write over a plain TCP connection.
//
// A [Client] writes to the table, through a listener in the gateway's setting "devices" that has
// the protocol "kv". That protocol has no answers, so a nil error means only that the bytes were
// sent. [Get] reads from the table, through an Agent. docs/devices.md describes the protocol.
package kv

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

// The largest sizes of a key and of a value, in bytes. Shorter ones are padded with zeros.
const (
	KeySize   = 16
	ValueSize = 256
)

// The first byte of a frame.
const (
	typeAdd = iota + 1
	typeSet
	typeDelete
)

// ioTimeout bounds each write, and the wait in Close.
const ioTimeout = 30 * time.Second

// A Client is one connection to a kv listener. It is safe for concurrent use.
type Client struct{ conn *net.TCPConn }

// Dial connects to a listener, given as HOST:PORT.
func Dial(ctx context.Context, address string) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Client{conn.(*net.TCPConn)}, nil
}

// Add creates a key. It does nothing if the key exists. The key expires after life, which is
// rounded up to seconds; 0 means never.
func (c *Client) Add(key string, value []byte, life time.Duration) error {
	if life < 0 || life > math.MaxUint32*time.Second {
		return fmt.Errorf("%w: a life of %v; give 0 to 136 years", agent.ErrInvalid, life)
	}
	frame, err := encode(typeAdd, key, value)
	if err != nil {
		return err
	}
	return c.write(binary.LittleEndian.AppendUint32(frame, uint32((life+time.Second-1)/time.Second)))
}

// Set changes a key's value, and keeps its expiry. It does nothing if the key does not exist.
func (c *Client) Set(key string, value []byte) error {
	frame, err := encode(typeSet, key, value)
	if err != nil {
		return err
	}
	return c.write(frame)
}

// Delete removes a key.
func (c *Client) Delete(key string) error {
	frame, err := encode(typeDelete, key, nil)
	if err != nil {
		return err
	}
	return c.write(frame[:1+KeySize])
}

// Close waits until the gateway has read all that was written, and ends the connection.
func (c *Client) Close() error {
	defer c.conn.Close()
	if err := c.conn.SetReadDeadline(time.Now().Add(ioTimeout)); err != nil {
		return err
	}
	if err := c.conn.CloseWrite(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, c.conn)
	return err
}

func (c *Client) write(frame []byte) error {
	err := c.conn.SetWriteDeadline(time.Now().Add(ioTimeout))
	if err == nil {
		_, err = c.conn.Write(frame)
	}
	if err != nil {
		c.conn.Close() // after a partial frame, the gateway would misread all later ones
	}
	return err
}

func encode(kind byte, key string, value []byte) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if len(value) > ValueSize {
		return nil, fmt.Errorf("%w: a value of %d bytes, limit %d; shorten it", agent.ErrTooLarge, len(value), ValueSize)
	}
	frame := make([]byte, 1+KeySize+ValueSize)
	frame[0] = kind
	copy(frame[1:], key)
	copy(frame[1+KeySize:], value)
	return frame, nil
}

func checkKey(key string) error {
	if len(key) > KeySize || strings.Contains(key, "\x00") {
		return fmt.Errorf("%w: %.40q cannot be a key; give at most %d bytes, none of them zero", agent.ErrInvalid, key, KeySize)
	}
	return nil
}

// Get returns a key's value, padded with zeros to [ValueSize] bytes. It fails with [agent.ErrNobody]
// if the key does not exist. The Agent's token needs the grant to send to mooring/kv.
func Get(ctx context.Context, a *agent.Agent, key string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	reply, err := a.Request(ctx, name.ServerPrefix+"kv", &agent.Message{Type: "get", Body: []byte(key)})
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}
