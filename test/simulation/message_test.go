package simulation

import (
	"bytes"
	"math/rand/v2"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/test/faults"
)

// The types of message.
const (
	typeSend    = "send"
	typeNotify  = "notify"
	typeRequest = "request"
)

// maxBody is over the size of a log record, so that the largest commits are split.
const maxBody = 600 << 10

// noise is what bodies are cut from.
var noise = func() []byte {
	b := make([]byte, maxBody+256)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It never fails.
	return b
}()

func bodyOf(n, size int) []byte { return noise[n%256:][:size] }

// newMessage returns a message whose properties tell its receiver which one it is.
func newMessage(kind string, e faults.Event, size int) *agent.Message {
	return &agent.Message{Type: kind, Body: bodyOf(e.N, size), Properties: map[string]any{
		"sender": e.Sender, "flow": e.Flow, "n": int64(e.N), "parity": int64(e.N % 2), "size": int64(size),
	}}
}

// arrival returns the event of m's arrival at a place. It fails the run if m is damaged.
func (p *clientProcess) arrival(what faults.What, place string, m *agent.Message) faults.Event {
	sender, _ := m.Properties["sender"].(string)
	flow, _ := m.Properties["flow"].(string)
	n, _ := m.Properties["n"].(int64)
	size, _ := m.Properties["size"].(int64)
	if n == 0 || !bytes.Equal(m.Body, bodyOf(int(n), int(size))) {
		p.world.recorder.failf("%s got a damaged message at %s: %d bytes with the properties %v", p.id, place, len(m.Body), m.Properties)
	}
	return faults.Event{What: what, Sender: sender, Flow: flow, N: int(n), Places: []string{place}, Consumer: p.id, Redelivered: m.Redelivered}
}
