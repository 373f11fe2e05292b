package agent

import (
	"context"
	"log/slog"
	"net"
)

// Config says where to connect and what to do with messages. Server and Token are enough.
type Config struct {
	// Server is the balancer's address, as HOST[:PORT].
	Server string
	// Token is the line that `mooring token` printed.
	Token string
	// SaveToken is called with each token that replaces Token. That happens when the cluster
	// key is rotated, and halfway through the life of a token issued with --renew. The Agent
	// is already using the new token. Return nil only once the token is stored where the
	// program's next start will find it; after an error, SaveToken is called again later.
	// Calls do not overlap, and Close waits for them.
	SaveToken func(token string) error
	// Enrolment, if set, lets Token be an enrolment token. [Connect] then trades that for the terminal's own
	// token, as [Enrol] does, and goes on with the new one. With any other Token, Enrolment has no effect.
	Enrolment *Enrolment

	// Handlers receive the messages that are sent to this Agent's name, by Message.Type. The
	// handler under "*" receives all other types. An Agent without handlers does not consume
	// its mailbox, so persistent messages wait there.
	//
	// Handlers start only once Connect has succeeded, but possibly before it has returned.
	// A handler should therefore get its Agent from [FromContext], not from a variable.
	Handlers map[string]Handler
	// Workers is how many handlers may run at once before further messages must wait. The
	// default is 64.
	//
	// A handler does not count while it waits in a call to the Agent that was given the
	// handler's context, since the answer may need another handler. It continues as soon as
	// that call returns, so more than Workers handlers can be running for a while.
	// Workers: 1 is therefore no substitute for a lock, unless StrictWorkers is set.
	Workers int
	// StrictWorkers makes Workers a hard limit: a handler counts until it returns. Set it only
	// if no handler waits for something that needs another handler of this Agent. For example,
	// if a handler sends a request to an Agent that calls back, the request could only time out.
	StrictWorkers bool
	// ReuseMessages lets the Agent reuse a notification's Message and Body once its handler has
	// returned, which about halves the cost of receiving. Handlers, including those of
	// subscriptions, must then copy whatever they keep.
	ReuseMessages bool
	// OnChange is called with each change of [Status], also before Connect has returned.
	// Calls do not overlap. It must not block.
	OnChange func(Status)
	// Logger records reconnections and failed handlers. By default nothing is logged.
	Logger *slog.Logger

	// Will, if set, is sent on the Agent's behalf when its connection is lost.
	Will *Will
	// Outbox, if set, holds the messages of Send while there is no gateway, in memory or in a file.
	Outbox *Outbox

	// NoTLS is for gateways on a trusted network that have TLS turned off.
	NoTLS bool
	// Gateways, if set, lists the gateways to use, as HOST:PORT, instead of those that the servers name.
	Gateways []string
	// Dial, if set, opens the TCP connections to gateways, for example through a proxy.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// NoLogin turns off the login session: no UDP, no heartbeats and no NAT detection.
	// Messaging works without it.
	NoLogin bool
	// Schedule changes the login session's timeouts, retries and heartbeat interval.
	Schedule Schedule
}

// defaultWorkers is the default of Config.Workers.
const defaultWorkers = 64
