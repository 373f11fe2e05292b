// Package openwirerig is a bare OpenWire client for tests. It sends exactly the commands that it is told to, also
// those that ActiveMQ's own clients would not, and it needs no Java. It reads only while a call waits for something.
package openwirerig

import (
	"io"
	"strconv"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
)

// A Client is one connection. One goroutine at a time may use it.
type Client struct {
	Conn io.ReadWriteCloser
	// ID is the id of the connection, and its client id.
	ID string
	// Errors are those that the gateway has reported without being asked.
	Errors []*command.Exception

	parser       command.Parser
	lastCommand  int32
	lastSequence int64
	dispatches   map[int64][]*command.Dispatch // read and not yet asked for, by consumer
}

// New returns a client that has sent nothing.
func New(conn io.ReadWriteCloser, id string) *Client {
	return &Client{Conn: conn, ID: id, parser: command.Parser{MaxFrame: 64 << 20}, dispatches: make(map[int64][]*command.Dispatch)}
}

// Greet sends the first command, and waits for the gateway's.
func (c *Client) Greet() error {
	if err := c.Write(&command.WireFormat{Version: command.LatestVersion}); err != nil {
		return err
	}
	_, err := c.Read()
	return err
}

// Login returns the command that logs the client in.
func (c *Client) Login(token string) *command.ConnectionInfo {
	return &command.ConnectionInfo{ID: &command.ConnectionID{Value: c.ID}, ClientID: c.ID, Password: token}
}

// LogIn greets the gateway and logs in.
func (c *Client) LogIn(token string) error {
	if err := c.Greet(); err != nil {
		return err
	}
	return c.Do(c.Login(token))
}

// LogOut closes the connection as Java does. The application is taken to have seen every message.
func (c *Client) LogOut() error {
	defer c.Conn.Close()
	return c.Do(&command.Remove{ID: &command.ConnectionID{Value: c.ID}, LastDelivered: command.UnknownDelivered})
}

// Write sends commands in one write, and waits for nothing.
func (c *Client) Write(commands ...command.Command) error {
	var frames []byte
	for _, next := range commands {
		frames = command.Append(frames, next)
	}
	_, err := c.Conn.Write(frames)
	return err
}

// Read returns the gateway's next command. It also files a Dispatch for Receive, and a ConnectionError in Errors.
func (c *Client) Read() (command.Command, error) {
	for buf := make([]byte, 4<<10); ; {
		next, err := c.parser.Next()
		switch next := next.(type) {
		case *command.Dispatch:
			c.dispatches[next.Consumer.Consumer] = append(c.dispatches[next.Consumer.Consumer], next)
		case *command.ConnectionError:
			c.Errors = append(c.Errors, next.Exception)
		}
		if next != nil {
			return next, err
		}
		n, err := c.Conn.Read(buf)
		if n == 0 && err != nil {
			return nil, err
		}
		c.parser.Feed(buf[:n])
	}
}

// Do sends commands, and waits for the response to each. It returns the failure of the first that failed, as a *command.Exception.
func (c *Client) Do(commands ...command.Command) error {
	for _, failure := range c.DoEach(commands...) {
		if failure != nil {
			return failure
		}
	}
	return nil
}

// DoEach is Do with the result of each command.
func (c *Client) DoEach(commands ...command.Command) []error {
	results := make([]error, len(commands))
	unanswered := make(map[int32]int)
	for i, next := range commands {
		c.lastCommand++
		*next.Head() = command.Header{CommandID: c.lastCommand, ResponseRequired: true}
		unanswered[c.lastCommand] = i
	}
	err := c.Write(commands...)
	for err == nil && len(unanswered) > 0 {
		var next command.Command
		next, err = c.Read()
		if response, isResponse := next.(*command.Response); isResponse {
			if i, found := unanswered[response.To]; found && response.Exception != nil {
				results[i] = response.Exception
			}
			delete(unanswered, response.To)
		}
	}
	for _, i := range unanswered {
		results[i] = err
	}
	return results
}

// Receive returns the next Dispatch for a consumer.
func (c *Client) Receive(consumer int64) (*command.Dispatch, error) {
	for len(c.dispatches[consumer]) == 0 {
		if _, err := c.Read(); err != nil {
			return nil, err
		}
	}
	next := c.dispatches[consumer][0]
	c.dispatches[consumer] = c.dispatches[consumer][1:]
	return next, nil
}

// Unread returns how many dispatches for a consumer have been read, and not yet returned by Receive.
func (c *Client) Unread(consumer int64) int { return len(c.dispatches[consumer]) }

// AwaitClose reads until the connection ends, and returns the last of Errors, if any.
func (c *Client) AwaitClose() *command.Exception {
	for {
		if _, err := c.Read(); err != nil {
			break
		}
	}
	c.Conn.Close()
	if len(c.Errors) == 0 {
		return nil
	}
	return c.Errors[len(c.Errors)-1]
}

// Queue returns the destination of a queue.
func Queue(name string) *command.Destination {
	return &command.Destination{Kind: command.TypeQueue, Name: name}
}

// Topic returns the destination of a topic.
func Topic(name string) *command.Destination {
	return &command.Destination{Kind: command.TypeTopic, Name: name}
}

// TemporaryQueue returns one of the client's temporary queues.
func (c *Client) TemporaryQueue(number int) *command.Destination {
	return &command.Destination{Kind: command.TypeTemporaryQueue, Name: c.ID + ":" + strconv.Itoa(number)}
}

// Producer returns the command that announces the producer which Text's messages come from.
func (c *Client) Producer() *command.ProducerInfo {
	return &command.ProducerInfo{ID: &command.ProducerID{Connection: c.ID, Session: 1, Producer: 1}}
}

// Text returns a persistent text message with the client's next sequence.
func (c *Client) Text(to *command.Destination, text string) *command.Message {
	c.lastSequence++
	producer := c.Producer().ID
	return &command.Message{
		Kind: command.TypeTextMessage, Destination: to, Body: command.EncodeText([]byte(text)), Persistent: true, Priority: 4,
		Producer: producer, ID: &command.MessageID{Producer: producer, Sequence: c.lastSequence},
	}
}

// Consumer returns the command that starts the consumer with a number.
func (c *Client) Consumer(number int64, from *command.Destination, prefetch int32) *command.ConsumerInfo {
	return &command.ConsumerInfo{ID: &command.ConsumerID{Connection: c.ID, Session: 1, Consumer: number}, Destination: from, Prefetch: prefetch}
}

// Transaction returns the command for an operation on the transaction with a number.
func (c *Client) Transaction(number int64, operation command.Operation) *command.TransactionInfo {
	id := &command.ConnectionID{Value: c.ID}
	return &command.TransactionInfo{Connection: id, ID: &command.TransactionID{Number: number, Connection: id}, Operation: operation}
}

// Ack returns an acknowledgement of one message.
func Ack(d *command.Dispatch, kind command.AckKind) *command.Ack {
	return &command.Ack{Consumer: d.Consumer, Destination: d.Destination, Kind: kind, Last: d.Message.ID, Count: 1}
}
