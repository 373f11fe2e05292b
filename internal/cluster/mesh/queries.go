package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/cluster/trunk"
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// ownerTimeout is how long Who waits for a partition that has no owner to be taken over.
	ownerTimeout = 10 * time.Second
	// pageSize is about how many terminals all partitions together contribute to one page.
	pageSize = 2048
)

var errNoOwner = wire.Fail(wire.Code_CODE_BUSY,
	"the presence of some names is unavailable, because a gateway or NATS is down; try again in a few seconds")

// ask sends a question to every gateway and waits for the results. It calls questionFor with
// each remote gateway, and with nil for this one. A gateway whose trunk ends gives no result.
func (m *Mesh) ask(questionFor func(*remote) *meshpb.Question) []*meshpb.Result {
	gathered := make(chan []*meshpb.Result, 1)
	trunk.Gather(m.trunks.Handlers(), func(r *remote, done func(*meshpb.Result)) {
		q := questionFor(r)
		q.Id = r.questions.Add(q, done)
		r.trunk.Send(meshpb.KindQuestion, q)
	}, func(results []*meshpb.Result) { gathered <- results })
	own := m.answer(questionFor(nil))
	return slices.DeleteFunc(slices.Insert(<-gathered, 0, own), func(result *meshpb.Result) bool { return result == nil })
}

func (m *Mesh) askAll(q *meshpb.Question) []*meshpb.Result {
	return m.ask(func(*remote) *meshpb.Question { return q })
}

// onQuestion answers a remote gateway's question. What takes long is done elsewhere than on the trunk's goroutine.
func (r *remote) onQuestion(q *meshpb.Question) {
	answer := func() { r.trunk.Send(meshpb.KindResult, r.mesh.answer(q)) }
	switch {
	case q.GetRegistry() != nil:
		r.mesh.callOwnPartition(q.GetRegistry(), func(answer *registrypb.RegistryAnswer) {
			r.trunk.Send(meshpb.KindResult, &meshpb.Result{Id: q.Id, Registry: answer})
		})
	case q.GetWho().GetFilter() != nil || len(q.Scope) > 0: // The gateway that asks limits how many there are.
		r.mesh.searches.Go(answer)
	default:
		answer()
	}
}

// answer returns this gateway's own result for a question.
func (m *Mesh) answer(q *meshpb.Question) *meshpb.Result {
	result := &meshpb.Result{Id: q.Id}
	now := time.Now()
	switch asked := q.Asked.(type) {
	case *meshpb.Question_Who:
		var pages []*wire.WhoPage
		for partition, table := range m.tables() {
			if asked.Who.Name == "" || m.shardOf(asked.Who.Name).partition == partition {
				pages = append(pages, table.Page(now, asked.Who, max(pageSize/len(m.shards), 8)))
				result.Partitions = append(result.Partitions, partition)
			}
		}
		result.Who = presence.Merge(asked.Who, pages)
	case *meshpb.Question_Sessions:
		result.Receipt = new(serverpb.SessionReceipt)
		sessions := m.byPartition(asked.Sessions.Sessions)
		for partition, table := range m.tables() {
			if slices.Contains(q.Partitions, partition) {
				receipt := table.ReportSessions(now, withSessions(asked.Sessions, sessions[partition]))
				result.Receipt.Resend = result.Receipt.Resend || receipt.Resend
				result.Partitions = append(result.Partitions, partition)
			}
		}
	case *meshpb.Question_Service:
		caller := cmp.Or(asked.Service.Caller, new(wire.Claims))
		result.Reply, result.Failure = m.broker.Serve(asked.Service.Name, caller, cmp.Or(asked.Service.Request, new(wire.Content)))
	case *meshpb.Question_Disconnect:
		result.Disconnected = m.broker.Disconnect(asked.Disconnect)
	default:
		result.Status = &wire.ServerList{Servers: []*wire.Server{m.broker.ServerInfo()}}
		for _, table := range m.tables() {
			counts := table.Counts(q.Scope, m.broker.DevicePrefixes())
			counts.Servers = table.LoginServers()
			mergeStatus(result.Status, counts)
		}
	}
	return result
}

// covered returns how many distinct partitions the results cover.
func covered(results []*meshpb.Result) int {
	seen := make(map[uint32]bool)
	for _, result := range results {
		for _, partition := range result.Partitions {
			seen[partition] = true
		}
	}
	return len(seen)
}

// Who implements broker.Mesh.
func (m *Mesh) Who(query *wire.WhoQuery) (page *wire.WhoPage, _ *wire.Failure) {
	complete := m.poll(ownerTimeout, func() bool {
		results := m.askAll(&meshpb.Question{Asked: &meshpb.Question_Who{Who: query}})
		var pages []*wire.WhoPage
		for _, result := range results {
			pages = append(pages, result.Who)
		}
		page = presence.Merge(query, pages)
		return covered(results) == len(m.shards) || query.Name != "" && covered(results) == 1
	})
	if !complete {
		return nil, errNoOwner
	}
	return page, nil
}

// ReportSessions implements broker.Mesh. Each gateway gets the sessions of the partitions that it
// owns. It gets a report even if there are none, because a report shows that the login server is alive.
func (m *Mesh) ReportSessions(report *serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure) {
	sessions := m.byPartition(report.Sessions)
	results := m.ask(func(r *remote) *meshpb.Question {
		share := withSessions(report, nil)
		q := &meshpb.Question{Asked: &meshpb.Question_Sessions{Sessions: share}}
		for i, s := range m.shards {
			if _, owner := s.owner(); owner == r {
				q.Partitions = append(q.Partitions, s.partition)
				share.Sessions = append(share.Sessions, sessions[i]...)
			}
		}
		return q
	})
	if covered(results) < len(m.shards) {
		return nil, errNoOwner
	}
	resend := slices.ContainsFunc(results, func(r *meshpb.Result) bool { return r.Receipt.GetResend() })
	return &serverpb.SessionReceipt{Resend: resend}, nil
}

func (m *Mesh) byPartition(all []*wire.SessionState) [][]*wire.SessionState {
	sessions := make([][]*wire.SessionState, len(m.shards))
	for _, s := range all {
		partition := m.node.PartitionOf(s.Name)
		sessions[partition] = append(sessions[partition], s)
	}
	return sessions
}

// withSessions returns a copy of a report that lists the given sessions in place of its own.
func withSessions(r *serverpb.SessionReport, sessions []*wire.SessionState) *serverpb.SessionReport {
	return &serverpb.SessionReport{
		Server: r.Server, Run: r.Run, Total: r.Total, Counts: r.Counts, Restart: r.Restart, Complete: r.Complete, Sessions: sessions,
	}
}

// Status implements broker.Mesh. It leaves out the gateways that are unreachable.
func (m *Mesh) Status(scope ...string) *wire.ServerList {
	status := new(wire.ServerList)
	for _, result := range m.askAll(&meshpb.Question{Scope: scope}) {
		mergeStatus(status, result.Status)
	}
	return status
}

// mergeStatus adds more to sum. The result lists each server once, with the gateways first.
func mergeStatus(sum, more *wire.ServerList) {
	order := func(a, b *wire.Server) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Address, b.Address))
	}
	sum.Servers = append(sum.Servers, more.GetServers()...)
	slices.SortStableFunc(sum.Servers, order)
	sum.Servers = slices.CompactFunc(sum.Servers, func(a, b *wire.Server) bool { return order(a, b) == 0 })
	sum.Known += more.GetKnown()
	sum.Registered += more.GetRegistered()
	sum.Devices += more.GetDevices()
	if sum.Online == nil {
		sum.Online = make(map[string]uint64)
	}
	for kind, n := range more.GetOnline() {
		sum.Online[kind] += n
	}
}

// Disconnect implements broker.Mesh.
func (m *Mesh) Disconnect(name string) bool {
	results := m.askAll(&meshpb.Question{Asked: &meshpb.Question_Disconnect{Disconnect: name}})
	return slices.ContainsFunc(results, (*meshpb.Result).GetDisconnected)
}

// Call implements broker.Mesh.
func (m *Mesh) Call(service string, caller *wire.Claims, request *wire.Content) (replies []*wire.Content, failure *wire.Failure) {
	call := &meshpb.ServiceCall{Name: service, Caller: caller, Request: request}
	for _, result := range m.askAll(&meshpb.Question{Asked: &meshpb.Question_Service{Service: call}}) {
		failure = cmp.Or(failure, result.Failure)
		if result.Reply != nil {
			replies = append(replies, result.Reply)
		}
	}
	if len(replies) > 0 {
		return replies, nil
	}
	return nil, cmp.Or(failure, wire.Fail(wire.Code_CODE_NOBODY, "no gateway serves %q; check the name, and the setting devices", service))
}
