package broker

import (
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet"
	"github.com/mooring/mooring/pkg/wire"
)

// A fleetRouter is the fleet.Router of a gateway.
type fleetRouter struct {
	Queues
	mesh Mesh
}

func (r fleetRouter) CallPartition(call *registrypb.RegistryCall, answer fleet.AnswerFunc) {
	r.mesh.CallPartition(call, answer)
}

// Fleet returns what the partitions of the fleet on this gateway share.
func (b *Broker) Fleet() *fleet.Host { return b.fleet }

// Directory returns the registry and the history of all gateways.
func (b *Broker) Directory() *fleet.Directory { return b.directory }

// Recorder returns what takes this gateway's records for history.
func (b *Broker) Recorder() *fleet.Recorder { return b.recorder }

// auditsCommands reports whether the commands of a client with these claims go into the audit trail.
// Those of terminals and services are too many, unless the settings ask for them.
func (b *Broker) auditsCommands(claims *wire.Claims) bool {
	return token.MayOperate(claims) ||
		slices.ContainsFunc(b.fleet.Settings.Audit, func(pattern string) bool { return name.Match(pattern, claims.Name) })
}

// AuditsCommands reports whether the client's commands go into the audit trail.
func (c *Client) AuditsCommands() bool { return c.audited }

// auditWait limits how long an answer waits for its audit record, so that an admin can still work while a store is stalled.
const auditWait = 5 * time.Second

// Audit records what the request has done to a terminal, a queue or a topic. Its answer then
// waits until the record is stored, so that a crash cannot hide what the caller was told is done.
func (c *ServiceRequest) Audit(action, subject, detail string) {
	c.audited = true
	c.Client.audit(action, subject, detail)
}

// AuditTrail is Audit for a record that is for the whole audit trail alone.
func (c *ServiceRequest) AuditTrail(action, subject, detail string) {
	c.audited = true
	c.Client.broker.recorder.AuditTrail(token.Actor(c.Client.claims), action, subject, detail)
}

func (c *Client) audit(action, subject, detail string) {
	c.broker.recorder.Audit(token.Actor(c.claims), action, subject, detail)
}

// auditCommand records a message that an audited client has sent. verb is "request", "notify", "send" or "retain".
func (c *Client) auditCommand(verb, to string, content []byte) {
	// An admin token may also be a service's, whose ordinary traffic on queues and topics is no command.
	isPerson := token.HasRole(c.claims) || c.claims.OnBehalfOf != ""
	if name.KindOf(to) != name.Agent && verb != "retain" && !isPerson {
		return
	}
	switch messageType := string(codec.TypeOf(content)); messageType {
	case wire.PeerCallType:
		c.audit("forwarded", to, "a peer connection")
	case "":
		c.audit("commanded", to, verb)
	default:
		c.audit("commanded", to, verb+" "+messageType)
	}
}

func (c *Client) auditStored(messages []*queue.Message) {
	for _, m := range messages {
		if m.Decoded.Retain {
			c.auditCommand("retain", m.To, m.Content)
		} else {
			c.auditCommand("send", m.To, m.Content)
		}
	}
}
