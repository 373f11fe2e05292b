package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// leaveTimeout is how long a removal waits for its terminal to go offline. A revocation reaches all servers in less.
	leaveTimeout = 5 * time.Second
	leavePoll    = 50 * time.Millisecond
)

// unregister removes a terminal from the fleet. Each step can be repeated, and the name stays
// known until the last ones, so a removal that was interrupted can be made again.
func (s Service) unregister(c call) *wire.Failure {
	removal := new(wire.Removal)
	if failure := cmp.Or(c.needAdmin(), c.decode(removal)); failure != nil {
		return failure
	}
	terminal := removal.Name
	if err := checkTerminalName(terminal); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		directory := s.Broker.Directory()
		if failure := s.shutOut(terminal); failure != nil {
			return nil, failure
		}
		// Until the terminal has gone, its departure would add to the presence and the history that are about to be deleted.
		if !s.awaitOffline(terminal) {
			return nil, wire.Fail(wire.Code_CODE_BUSY, "%q is shut out, but is still online; try again in a moment, "+
				"and if it is a tracker, first take its id out of its listener's allow", terminal)
		}
		var failure *wire.Failure
		removal.Messages, failure = s.deleteQueuesOf(terminal)
		if failure != nil {
			return nil, failure
		}
		s.flushRecorder(terminal)
		if failure := cmp.Or(directory.Unregister(terminal), directory.Erase(terminal)); failure != nil {
			return nil, failure
		}
		c.Audit("removed", terminal, fmt.Sprintf("with %d messages", removal.Messages))
		return removal, nil
	})
}

// shutOut ends a known name's right to connect, and closes its connection.
func (s Service) shutOut(terminal string) *wire.Failure {
	directory := s.Broker.Directory()
	page, failure := s.Broker.Mesh().Who(&wire.WhoQuery{Name: terminal})
	entry, lookUpFailure := directory.LookUp(terminal)
	switch {
	case failure != nil || lookUpFailure != nil:
		return cmp.Or(failure, lookUpFailure)
	case len(page.Terminals) == 0:
		return wire.Fail(wire.Code_CODE_NOBODY, "%s; `mooring revoke` shuts out a name that is not known", name.ExplainUnknown(terminal))
	case !s.Broker.Auth().IsDevice(terminal):
		// Another gateway, whose clock may be ahead, can have issued its credential.
		return s.revokeUntil(terminal, max(time.Now().UnixMilli(), entry.GetClaim().GetIssued(), entry.GetCredential().GetClaims().GetIssued()))
	case page.Terminals[0].Online: // A tracker has no token. It is its registration that lets it in.
		failure = directory.Unregister(terminal)
		s.Broker.Mesh().Disconnect(terminal)
	}
	return failure
}

func (s Service) awaitOffline(terminal string) bool {
	for deadline := time.Now().Add(leaveTimeout); time.Now().Before(deadline) && s.Broker.Lifetime().Err() == nil; {
		page, failure := s.Broker.Mesh().Who(&wire.WhoQuery{Name: terminal})
		if failure == nil && (len(page.Terminals) == 0 || !page.Terminals[0].Online) {
			return true
		}
		await.Sleep(s.Broker.Lifetime(), leavePoll)
	}
	return false
}

// deleteQueuesOf deletes a name's mailbox, its durable subscriptions and its sessions that hold messages. It returns how many messages those held.
func (s Service) deleteQueuesOf(terminal string) (messages uint64, _ *wire.Failure) {
	queues := s.Broker.Queues()
	owned := []string{terminal}
	prefix := name.SessionQueue(terminal) // Its subscriptions' names start likewise.
	for cursor := []byte(prefix); strings.HasPrefix(string(cursor), prefix); {
		page, failure := s.awaitQuery(queues.List, queue.Query{Cursor: cursor})
		if failure != nil {
			return 0, failure
		}
		for _, q := range page.Queues {
			if name.KindOf(q.Name) == name.Durable && name.TokenNameOf(q.Name) == terminal {
				owned = append(owned, q.Name)
			}
		}
		cursor = page.Cursor
	}
	for _, dest := range owned {
		for query := (queue.Query{Queue: dest}); ; {
			page, failure := s.awaitQuery(queues.Delete, query)
			// CODE_INVALID is for a subscription that the settings declare.
			if code := failure.GetCode(); failure != nil && code != wire.Code_CODE_NOBODY && code != wire.Code_CODE_INVALID {
				return messages, failure
			}
			messages += page.GetCount()
			query.Cursor = page.GetCursor()
			if len(query.Cursor) == 0 {
				break
			}
		}
	}
	return messages, nil
}

// awaitQuery runs one of the queues' queries, and waits for its page.
func (s Service) awaitQuery(run func(queue.Query), query queue.Query) (*wire.QueuePage, *wire.Failure) {
	var page *wire.QueuePage
	var failure *wire.Failure
	done := make(chan struct{})
	query.Done = func(p *wire.QueuePage, f *wire.Failure) {
		page, failure = p, f
		close(done)
	}
	run(query)
	if !await.Receive(s.Broker.Lifetime(), done) {
		return nil, wire.Fail(wire.Code_CODE_BUSY, "the gateway is shutting down; try again")
	}
	return page, failure
}
