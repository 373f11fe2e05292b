package activemq

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
)

// This file has the goroutine that reads from the source. It never waits for the goroutine
// that makes the calls, so it notices a lost connection even while Mooring is slow.

// A delivery is what the source has dispatched to a consumer.
type delivery struct {
	// message is nil at the end of a browse. With err, it has only the fields before the fault.
	message     *command.Message
	err         error // why the message cannot be read
	redelivered bool
	arrived     time.Time
}

var errUnaskedAnswer = errors.New("ActiveMQ has answered a command that was not sent; check that the URL is that of ActiveMQ Classic")

func connectionLost(cause error) error {
	return fmt.Errorf("the connection to ActiveMQ is lost: %w", cause)
}

// readLoop handles the source's commands until the connection fails, and returns the cause.
func (c *conn) readLoop(silence time.Duration) error {
	buf := make([]byte, 64<<10)
	for {
		if err := c.handleBuffered(); err != nil {
			return err
		}
		if silence > 0 {
			// The margin is for a source that is late with its keep-alive, as during a garbage collection.
			_ = c.socket.SetReadDeadline(time.Now().Add(silence + inactivity)) // If this fails, so does the read.
		}
		n, err := c.socket.Read(buf)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return connectionLost(fmt.Errorf("it has been silent for %v", silence+inactivity))
		}
		if err != nil {
			return connectionLost(err)
		}
		c.parser.Feed(buf[:n])
	}
}

// handleBuffered handles each whole command that the parser holds.
func (c *conn) handleBuffered() error {
	for {
		cmd, fault := c.parser.Next()
		if cmd == nil {
			return nil
		}
		if err := c.handle(cmd, fault); err != nil {
			return err
		}
	}
}

// handle acts on one command. If fault is set, the command could be read only in part.
func (c *conn) handle(cmd command.Command, fault error) error {
	switch cmd := cmd.(type) {
	case *command.Dispatch:
		if cmd.Consumer != nil && (cmd.Message != nil || fault == nil) {
			return c.deliver(cmd, fault) // The fault is this message's, and the consumer decides what follows.
		}
	case *command.Response:
		if fault == nil {
			return c.answer(cmd)
		}
	case *command.KeepAlive:
		if cmd.ResponseRequired {
			select {
			case c.pinged <- struct{}{}:
			default: // One is due already.
			}
		}
	case *command.ConnectionError:
		// This may be about an acknowledgement, after which it is unknown what the source still holds.
		if cmd.Exception != nil {
			return fmt.Errorf("ActiveMQ reports %s: %s; look at its log", cmd.Exception.Class, cmd.Exception.Text)
		}
	case *command.ConsumerControl:
		if cmd.Close {
			return errors.New("ActiveMQ has closed the importer's consumer, as its policy for slow consumers can; look at its log")
		}
	case *command.Shutdown:
		return connectionLost(errors.New("the broker is shutting down"))
	default:
		return nil // The rest describes the broker and its network, and plays no part in an import.
	}
	if fault != nil {
		return fmt.Errorf("a command from ActiveMQ is unreadable: %w; check that the URL is that of ActiveMQ Classic", fault)
	}
	return nil
}

func (c *conn) answer(response *command.Response) error {
	select {
	case c.responses <- response:
		return nil
	default:
		return errUnaskedAnswer
	}
}

func (c *conn) deliver(dispatch *command.Dispatch, fault error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	receive := c.receivers[dispatch.Consumer.Consumer]
	if receive == nil {
		return nil // The consumer is closed, so the source takes the message back.
	}
	return receive(delivery{message: dispatch.Message, err: fault, redelivered: dispatch.Redeliveries > 0, arrived: time.Now()})
}
