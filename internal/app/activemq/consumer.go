package activemq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/frontend/openwire/jms"
)

// This file has the three ways in which the importer reads from the source: it lists queues, browses one, and consumes one.

// maxQueues limits the queues that are listed. It is also the default of Mooring's queues.max-queues.
const maxQueues = 100_000

// subscribe starts a consumer, and gives info its ID. The reading goroutine calls receive, which must not block.
func (c *conn) subscribe(ctx context.Context, info *command.ConsumerInfo, receive func(delivery) error) error {
	c.lastNumber++
	info.ID = &command.ConsumerID{Connection: c.id.Value, Session: session, Consumer: c.lastNumber}
	c.mu.Lock()
	c.receivers[info.ID.Consumer] = receive
	c.mu.Unlock()
	err := c.call(ctx, info)
	if err != nil {
		c.forget(info.ID)
	}
	return err
}

// unsubscribe ends a consumer. The source takes back what it holds, and does not count that as delivered.
func (c *conn) unsubscribe(ctx context.Context, id *command.ConsumerID) error {
	c.forget(id)
	return c.call(ctx, &command.Remove{ID: id, LastDelivered: command.NoneDelivered})
}

// forget returns once the consumer's receiver will not be called again.
func (c *conn) forget(id *command.ConsumerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.receivers, id.Consumer)
}

// listQueues returns the names of the source's queues, in order. With advisories off, there are none.
//
// ActiveMQ tells a new subscriber of this topic about every queue, before it answers the subscription.
func (c *conn) listQueues(ctx context.Context) ([]string, error) {
	queues := make(map[string]bool)
	topic := &command.Destination{Kind: command.TypeTopic, Name: jms.AdvisoryPrefix + "Queue"}
	info := &command.ConsumerInfo{Destination: topic, Prefetch: maxQueues + 1}
	told := 0
	err := c.subscribe(ctx, info, func(d delivery) error {
		told++
		if d.err != nil {
			return fmt.Errorf("ActiveMQ's list of queues is unreadable: %w; name the queues after the URL", d.err)
		}
		if d.message == nil {
			return nil
		}
		change, isChange := d.message.Attached.(*command.DestinationInfo)
		switch {
		case told > maxQueues:
			return fmt.Errorf("ActiveMQ lists over %d queues; delete those that are unused", maxQueues)
		case !isChange || change.Destination == nil:
		case change.Remove:
			delete(queues, change.Destination.Name)
		default:
			queues[change.Destination.Name] = true
		}
		return nil
	})
	if err == nil {
		err = c.unsubscribe(ctx, info.ID)
	}
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(queues)), nil
}

// isEmpty browses a queue. Unlike a consumer, a browser is told where the queue ends,
// and it also sees the messages that other consumers hold.
func (c *conn) isEmpty(ctx context.Context, queue string) (bool, error) {
	first := make(chan bool, 1)
	info := &command.ConsumerInfo{Destination: queueNamed(queue), Browser: true, Prefetch: 1}
	err := c.subscribe(ctx, info, func(d delivery) error {
		select {
		case first <- d.message == nil:
		default: // Only the first dispatch matters.
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	select {
	case empty := <-first:
		return empty, c.unsubscribe(ctx, info.ID)
	case <-ctx.Done():
		return false, ctx.Err()
	case <-c.lost.Done():
		return false, context.Cause(c.lost)
	case <-time.After(answerTimeout):
		return false, fmt.Errorf("ActiveMQ has not answered a browser for %v; look at its log", answerTimeout)
	}
}

// A consumer takes the messages of one queue.
type consumer struct {
	conn       *conn
	info       *command.ConsumerInfo
	deliveries chan delivery
}

// consume starts an exclusive consumer. While it lasts, the source gives nothing to the
// queue's other consumers. That includes a second importer, which would overwrite the marker.
func (c *conn) consume(ctx context.Context, queue string, prefetch int) (*consumer, error) {
	k := &consumer{
		conn: c,
		info: &command.ConsumerInfo{Destination: queueNamed(queue), Exclusive: true, Prefetch: int32(prefetch)},
		// The spare room is for a source that widens the prefetch during a transaction; see acknowledge.
		deliveries: make(chan delivery, 2*prefetch),
	}
	return k, c.subscribe(ctx, k.info, func(d delivery) error {
		if d.message == nil {
			return nil
		}
		select {
		case k.deliveries <- d:
			return nil
		default:
			return errors.New("ActiveMQ sends more messages than were asked for; remove the queue's policy for the prefetch")
		}
	})
}

// next returns the next delivery, or false if none comes within wait.
func (k *consumer) next(ctx context.Context, wait time.Duration) (_ delivery, ok bool, _ error) {
	select {
	case d := <-k.deliveries:
		return d, true, nil
	case <-time.After(wait):
		return delivery{}, false, nil
	case <-ctx.Done():
		return delivery{}, false, ctx.Err()
	case <-k.conn.lost.Done():
		return delivery{}, false, context.Cause(k.conn.lost)
	}
}

// acknowledge removes messages from the source, and returns once that is on its disk.
// It uses a transaction, because ActiveMQ syncs once for that, and otherwise once for each message or not at all.
//
// Each acknowledgement in a transaction widens the prefetch, so the prefetch is lowered until the commit. Otherwise a cut
// could hand back more messages than the next run takes at once, and after a second cut ActiveMQ would have them out of order.
func (k *consumer) acknowledge(ctx context.Context, ids []*command.MessageID) error {
	c := k.conn
	c.lastNumber++
	tx := &command.TransactionID{Number: c.lastNumber, Connection: c.id}
	commands := []command.Command{
		k.setPrefetch(1), // With 0, the consumer would have to pull.
		&command.TransactionInfo{Connection: c.id, ID: tx, Operation: command.Begin},
	}
	for _, id := range ids {
		commands = append(commands, &command.Ack{
			Destination: k.info.Destination, Transaction: tx, Consumer: k.info.ID,
			Kind: command.AckIndividual, First: id, Last: id, Count: 1,
		})
	}
	err := c.call(ctx, append(commands, &command.TransactionInfo{Connection: c.id, ID: tx, Operation: command.Commit})...)
	if isRefusal(err) {
		return fmt.Errorf("ActiveMQ refuses the acknowledgements: %w; look at its log", err)
	}
	if err == nil {
		// The acknowledgements have succeeded whatever becomes of this. If the connection is lost, the next step says so.
		_ = c.write(k.setPrefetch(k.info.Prefetch))
	}
	return err
}

func (k *consumer) setPrefetch(prefetch int32) command.Command {
	return &command.ConsumerControl{Destination: k.info.Destination, Consumer: k.info.ID, Prefetch: prefetch}
}

func (k *consumer) close(ctx context.Context) error { return k.conn.unsubscribe(ctx, k.info.ID) }
