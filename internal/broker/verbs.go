package broker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// answer serves a request to the gateway's own name. service.proto defines the bodies.
func (g *Broker) answer(r *request, content []byte) {
	var c wire.Content
	failure := unpack(content, &c)
	if failure == nil {
		switch c.Type {
		case "sessions":
			failure = g.answerSessions(r, c.Body)
		case "who", "status":
			failure = g.answerFleet(r, c.Type, c.Body)
		case "disconnect":
			failure = g.answerDisconnect(r, c.Body)
		case "revoke":
			failure = g.answerRevoke(r, c.Body)
		case "revocations":
			failure = g.answerRevocations(r, c.Body)
		case "renew":
			failure = g.answerRenew(r, c.Body)
		case "saved":
			failure = g.answerSaved(r, c.Body)
		case "peers":
			failure = g.answerPeers(r, c.Body)
		case "backup":
			failure = g.answerBackup(r)
		default:
			failure = g.answerQueues(r, c.Type, c.Body)
		}
	}
	if failure != nil {
		r.fail(failure)
	}
}

func (g *Broker) answerSessions(r *request, body []byte) *wire.Failure {
	if !r.caller.claims.Server {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "only login servers report sessions")
	}
	var report serverpb.SessionReport
	if failure := unpack(body, &report); failure != nil {
		return failure
	}
	report.Sessions = slices.DeleteFunc(report.Sessions, func(s *wire.SessionState) bool { return g.isDevice(s.Name) })
	return g.inquire(r, func() (failure *wire.Failure) {
		var receipt *serverpb.SessionReceipt
		if g.mesh == nil {
			receipt = g.fleet.ReportSessions(time.Now(), &report)
		} else if receipt, failure = g.mesh.ReportSessions(&report); failure != nil {
			return failure
		}
		receipt.Revocations = g.revoked.Page(report.Revocations)
		r.succeed(receipt)
		return nil
	})
}

func (g *Broker) answerFleet(r *request, verb string, body []byte) *wire.Failure {
	var query wire.WhoQuery
	if failure := cmp.Or(r.caller.checkReceive(name.Presence), unpack(body, &query)); failure != nil {
		return failure
	}
	switch {
	case verb == "status":
		return g.inquire(r, func() *wire.Failure { r.succeed(g.Status()); return nil })
	case g.mesh != nil:
		return askMesh(r, g.mesh.Who, &query)
	}
	r.succeed(g.fleet.Who(time.Now(), &query))
	return nil
}

func (g *Broker) answerBackup(r *request) *wire.Failure {
	if failure := r.caller.checkAdmin("backup"); failure != nil {
		return failure
	}
	path, err := g.queues.Backup()
	if err != nil {
		return wire.Fail(wire.Code_CODE_HANDLER, "the back-up failed: %v", err)
	}
	r.succeed(&wire.Backup{Path: strings.ToValidUTF8(path, "?")})
	return nil
}

func (g *Broker) answerQueues(r *request, verb string, body []byte) *wire.Failure {
	var asked wire.QueueQuery
	if failure := unpack(body, &asked); failure != nil {
		return failure
	}
	cost := otherCost((1 + len(body)/512) * g.queues.Partitions()) // A cluster may ask them all.
	query := queue.Query{Queue: asked.Queue, Cursor: asked.Cursor, Done: func(page *wire.QueuePage, failure *wire.Failure) {
		defer r.caller.endCall(cost)
		if failure != nil {
			r.fail(failure)
		} else {
			r.succeed(page)
		}
	}}
	var run func(queue.Query)
	failure := r.caller.checkAdmin(verb)
	switch verb {
	case "browse":
		run, failure = g.queues.Browse, r.caller.checkReceive(asked.Queue)
		if name.KindOf(asked.Queue) == name.Topic {
			return wire.Fail(wire.Code_CODE_INVALID, "a topic holds nothing to browse; browse one of its durable subscriptions, as `mooring queues` names them")
		}
	case "unsubscribe":
		run, failure, query.Queue = g.queues.Delete, nil, name.Subscription(r.caller.claims.Name, asked.Queue)
	case "queues":
		run = g.queues.List
	case "purge":
		run = g.queues.Purge
	case "delete":
		run = g.queues.Delete
		if name.Owner(asked.Queue) == r.caller.client {
			failure = nil
		}
	case "replay":
		run = g.queues.Replay
	default:
		return wire.Fail(wire.Code_CODE_HANDLER, "%s has no handler for type %q", name.Gateway, verb)
	}
	if failure == nil {
		query.Selector, failure = compile(asked.Selector)
	}
	if failure != nil {
		return failure
	}
	if err := r.caller.beginCall(cost); err != nil {
		return closeReason(err)
	}
	run(query)
	return nil
}

func (l *link) checkAdmin(verb string) *wire.Failure {
	if !l.claims.Admin {
		return wire.Fail(wire.Code_CODE_FORBIDDEN, "%s needs an admin token; issue one with --admin", verb)
	}
	return nil
}

func unpack(encoded []byte, into proto.Message) *wire.Failure {
	if err := wire.Decode(encoded, into); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	return nil
}

func (r *request) succeed(answer proto.Message) {
	body, err := proto.Marshal(answer)
	if err != nil {
		r.fail(wire.Fail(wire.Code_CODE_HANDLER, "%v", err))
		return
	}
	content, _ := proto.Marshal(&wire.Content{Body: body}) // bytes always encode
	r.reply(&codec.Envelope{From: []byte(name.Gateway), Content: content})
	r.caller.out.Flush()
}
