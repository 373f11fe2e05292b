package admin

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/history"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// maxEvents is how many of a terminal's latest events `who` gives.
	maxEvents = 50
	// briefWait limits the waits that must not hold an answer up for long when the store is slow.
	briefWait = time.Second
)

func (s Service) history(c call) *wire.Failure {
	query := new(wire.HistoryQuery)
	if failure := c.decode(query); failure != nil {
		return failure
	}
	if failure := checkHistoryQuery(c.Client.Claims(), query); failure != nil {
		return failure
	}
	return c.await(func() (proto.Message, *wire.Failure) {
		if len(query.Cursor) == 0 {
			s.flushRecorder(query.Name)
		}
		return s.Broker.Directory().History(query)
	})
}

// checkHistoryQuery checks a query against the claims, and fills in its name and its kinds if it has none.
func checkHistoryQuery(claims *wire.Claims, query *wire.HistoryQuery) *wire.Failure {
	if query.Name == "" {
		if len(claims.Scope) > 0 {
			return wire.Fail(wire.Code_CODE_FORBIDDEN, "the whole audit trail is in no scope; give a name")
		}
		query.Name = name.AuditTrail
		if len(query.Kinds) == 0 {
			query.Kinds = []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_AUDIT}
		}
	}
	if err := name.CheckSource(query.Name); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	switch {
	case query.Limit > history.MaxPage:
		return wire.Fail(wire.Code_CODE_INVALID, "a page has at most %d records; follow its cursor for more", history.MaxPage)
	case query.Since < 0 || query.Until < 0 || query.Until != 0 && query.Until < query.Since:
		return wire.Fail(wire.Code_CODE_INVALID, "until is before since, or one is before 1970; check both times")
	}
	failure := token.CheckSees(claims, query.Name)
	for _, kind := range query.Kinds {
		failure = cmp.Or(failure, checkHistoryKind(claims, kind))
	}
	if failure != nil || len(query.Kinds) > 0 {
		return failure
	}
	for _, kind := range history.Kinds {
		if checkHistoryKind(claims, kind) == nil {
			query.Kinds = append(query.Kinds, kind)
		}
	}
	if len(query.Kinds) == 0 {
		return checkHistoryKind(claims, wire.HistoryKind_HISTORY_KIND_PRESENCE)
	}
	return nil
}

// checkHistoryKind asks of a kind of history the same grant as of the topic that told of it at the time.
func checkHistoryKind(claims *wire.Claims, kind wire.HistoryKind) *wire.Failure {
	switch kind {
	case wire.HistoryKind_HISTORY_KIND_PRESENCE:
		return checkFleetTopic(claims, name.Presence)
	case wire.HistoryKind_HISTORY_KIND_POSITION:
		return checkFleetTopic(claims, name.Positions)
	case wire.HistoryKind_HISTORY_KIND_EVENT:
		return checkFleetTopic(claims, name.Events)
	case wire.HistoryKind_HISTORY_KIND_AUDIT:
		if !token.MayView(claims) {
			return wire.Fail(wire.Code_CODE_FORBIDDEN, "the audit trail needs a token with a role; issue one with --role viewer")
		}
		return nil
	default:
		return wire.Fail(wire.Code_CODE_INVALID, "history has no kind %d; ask for presence, position, event or audit", kind)
	}
}

// checkFleetTopic refuses claims that may not learn what one of name.FleetTopics tells. The caller applies the scope.
func checkFleetTopic(claims *wire.Claims, topic string) *wire.Failure {
	if token.HasRole(claims) || token.MayReceive(claims, "", topic) {
		return nil
	}
	return token.NoReceiveGrant(claims, topic)
}

// flushRecorder lets a query see what has just been done through this gateway, and what one tracker has just reported to it.
func (s Service) flushRecorder(tracker string) {
	s.Broker.Recorder().Expedite(tracker)
	stored := make(chan struct{})
	s.Broker.Recorder().AfterStored("", briefWait, func() { close(stored) })
	await.Receive(s.Broker.Lifetime(), stored)
}

// latestEvents returns none if history does not answer soon, since `who` must work while the store is stalled.
func (s Service) latestEvents(terminal string) (events []*wire.Event) {
	ctx, cancel := context.WithTimeout(s.Broker.Lifetime(), briefWait)
	defer cancel()
	query := &wire.HistoryQuery{Name: terminal, Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_PRESENCE}, Limit: maxEvents}
	page, _ := s.Broker.Directory().Within(ctx).History(query)
	for _, record := range page.GetRecords() {
		events = append(events, &wire.Event{Time: record.Time, Type: record.Type, Detail: record.Detail})
	}
	return events
}
