package conformance

import (
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
)

// A Capability is a set of things that a protocol can express. Every front end can log in, appear in
// presence, and receive what is sent to its name, so those need no capability.
type Capability uint

// The capabilities, which combine with |.
const (
	// Tokens means that a client logs in with a token, and is subject to its grants and its revocation.
	Tokens Capability = 1 << iota
	// AllowList means that a client logs in with an id alone, which the listener allows or not.
	AllowList
	// CloseReasons means that the gateway tells a client why it closes the connection.
	CloseReasons
	// Topics means that the client is a Messenger, which can send to any destination and subscribe to topics.
	Topics
	consumesQueues
	// Rejects means that Delivery.Reject works.
	Rejects
	// Prefetch means that SubscribeOptions.Prefetch works.
	Prefetch
	// Selectors means that SubscribeOptions.Selector works.
	Selectors
	// Durables means that SubscribeOptions.Durable works.
	Durables
	// Headers means that a message carries a type, a correlation id, a reply-to, its sender and text properties.
	Headers
	// Transactions means that the client is a Transactor.
	Transactions
	// Calls means that the client is a Caller.
	Calls
	// Positions means that the client is a Reporter.
	Positions
	// PositionReceipts means that the gateway answers a position, and Reporter.Report waits for that.
	PositionReceipts
	// Takeover means that a name's newer connection displaces an older one, whichever program has opened it.
	Takeover
)

// Queues means Topics, and that the client can also consume queues.
const Queues = Topics | consumesQueues

// FullBroker is all that a general messaging protocol can have.
const FullBroker = Tokens | CloseReasons | Queues | Rejects | Prefetch | Selectors | Durables | Headers | Transactions | Calls | Takeover

func (c Capability) has(wanted Capability) bool { return c&wanted == wanted }

// A Client is one connection of the protocol under test. It never reconnects. The suite calls it from one
// goroutine at a time, and no call may block for longer than rig.Timeout.
//
// Destinations have Mooring's own names, such as "queue:q". An error that the gateway reports must match
// the error of package agent with the same meaning, such as agent.ErrForbidden. Some protocols close the
// connection after an error, so the suite does not use a client again after one.
type Client interface {
	// Inbox starts to receive what is sent to the client's name: requests, notifications and its mailbox.
	Inbox() (Source, error)
	// AwaitClose waits until the gateway has closed the connection, and returns the reason that it gave, if any.
	// It fails the test if the connection stays open.
	AwaitClose() (reason error)
	// Close ends the connection in the protocol's orderly way.
	Close()
}

// A Source waits for the next message of one subscription.
type Source func() (Delivery, error)

// A Delivery is a message that the client has received. Nothing is acknowledged until the suite says so.
type Delivery interface {
	// Message returns the body, the redelivered flag and, with Headers, the rest.
	Message() *agent.Message
	// Ack acknowledges this one message. If it came through Subscribe, Ack returns once the gateway has confirmed that.
	Ack() error
	// Reject asks for the message to be delivered again, as a failed try.
	Reject() error
	// Confirm answers a request with the text "ok", in either letter case.
	Confirm() error
}

// A Messenger is a Client with Topics.
type Messenger interface {
	Client
	// Send sends a persistent message, and returns nil once it has the receipt.
	Send(to string, m *agent.Message) error
	// SendAll sends the messages without waiting in between, and returns nil once all have their receipts.
	SendAll(to string, messages []*agent.Message) error
	// Subscribe returns once the gateway has confirmed the subscription.
	Subscribe(to string, options SubscribeOptions) (Source, error)
}

// SubscribeOptions each need the capability of the same name. Zero values mean the protocol's defaults.
type SubscribeOptions struct {
	Prefetch int
	Selector string
	Durable  string
}

// A Transactor is a Messenger with Transactions.
type Transactor interface {
	Begin() (Transaction, error)
}

// A Transaction gathers sends and acknowledgements. A step may leave its failure for Commit to report.
type Transaction interface {
	Send(to string, m *agent.Message) error
	Ack(Delivery) error
	Commit() error
	Abort() error
}

// A Caller is a Client with Calls: it can send non-persistent messages.
type Caller interface {
	Request(to string, m *agent.Message) (*agent.Message, error)
	Notify(to string, m *agent.Message) error
}

// A Reporter is a Client with Positions.
type Reporter interface {
	Report(device.Position) error
}
