package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"slices"

	"github.com/nats-io/nats.go"
)

// MinServerVersion is the oldest nats-server that Mooring works with. It is the first whose
// direct get returns a batch of records, which is how a log is read. tools/oldest-nats pins it.
const MinServerVersion = "2.11.0"

// maxGreeting limits how much is buffered of a server's first line, which lists the addresses of its cluster.
const maxGreeting = 64 << 10

// parseVersion returns the major, minor and patch numbers, or nil if the text does not start with them.
func parseVersion(text string) []int {
	var major, minor, patch int
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return nil
	}
	return []int{major, minor, patch}
}

// checkGreeting refuses a server whose INFO line names too old a version.
// A line that it cannot read is left for the NATS client to judge.
func checkGreeting(address string, line []byte) error {
	var info struct {
		Name    string `json:"server_name"`
		Version string `json:"version"`
	}
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO")), &info) != nil {
		return nil
	}
	found := parseVersion(info.Version)
	if found == nil || slices.Compare(found, parseVersion(MinServerVersion)) >= 0 {
		return nil
	}
	return fmt.Errorf("the NATS server %q at %s is version %s, and Mooring needs %s or later; upgrade every NATS server",
		info.Name, address, info.Version, MinServerVersion)
}

// A versionDialer makes connections that fail in the handshake if the server is too old. The
// NATS client then goes on to the next server, at the start and at every reconnection alike.
type versionDialer struct {
	dialer  nats.CustomDialer
	refused func(cause error)
}

func (d versionDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.dialer.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return &versionConn{Conn: conn, address: address, refused: d.refused}, nil
}

// A versionConn checks the first line that is read from it. A server sends that line before TLS begins.
type versionConn struct {
	net.Conn
	address  string
	refused  func(cause error)
	greeting []byte // what has been read of the first line
	checked  bool
}

func (c *versionConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.checked {
		return n, err
	}
	c.greeting = append(c.greeting, p[:n]...)
	line, _, whole := bytes.Cut(c.greeting, []byte("\n"))
	if !whole && len(line) < maxGreeting {
		return n, err
	}
	c.checked = true
	c.greeting = nil
	if refusal := checkGreeting(c.address, line); refusal != nil {
		c.Close()
		c.refused(refusal)
		return 0, refusal
	}
	return n, err
}

// noteOldServer is called for each connection that is refused because its server is too old.
func (n *Node) noteOldServer(cause error) {
	n.oldServer.Store(&cause)
	n.oldServerLogs.Do(func() { n.Log.Error("refused a NATS server", "cause", cause) })
}
