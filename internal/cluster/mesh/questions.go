package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// keeperPatience is how long `who` waits for a partition to be taken over.
	keeperPatience = 10 * time.Second
	// pageSize is about how many terminals all partitions together give for one page.
	pageSize = 2048
)

var errNoKeeper = wire.Fail(wire.Code_CODE_BUSY, "some names' presence is out of reach, as a gateway or NATS is down; try again in a few seconds")

// ask puts a question to each gateway, with nil for this one, and returns the results
// of those that stay in reach. It needs no timer: a trunk that is silent ends.
func (m *Mesh) ask(question func(*peer) *meshpb.Question) (results []*meshpb.Result) {
	peers := m.allPeers()
	answers, asked := make(chan *meshpb.Result, len(peers)), 0
	for _, p := range peers {
		q := question(p)
		m.mu.Lock()
		if p.questions != nil {
			m.lastQuestion++
			q.Id, p.questions[m.lastQuestion] = m.lastQuestion, answers
			p.send(meshpb.KindQuestion, q)
			asked++
		}
		m.mu.Unlock()
	}
	results = append(results, m.answer(question(nil)))
	for range asked {
		if result := <-answers; result != nil {
			results = append(results, result)
		}
	}
	return results
}

func (m *Mesh) askAll(q *meshpb.Question) []*meshpb.Result {
	return m.ask(func(*peer) *meshpb.Question { return q })
}

func (p *peer) onQuestion(q *meshpb.Question) { p.send(meshpb.KindResult, p.mesh.answer(q)) }

func (p *peer) onResult(result *meshpb.Result) {
	p.mesh.mu.Lock()
	defer p.mesh.mu.Unlock()
	if answers := p.questions[result.Id]; answers != nil {
		delete(p.questions, result.Id)
		answers <- result
	}
}

func (m *Mesh) answer(q *meshpb.Question) *meshpb.Result {
	result, now := &meshpb.Result{Id: q.Id}, time.Now()
	switch asked := q.Asked.(type) {
	case *meshpb.Question_Who:
		var pages []*wire.WhoPage
		for partition, fleet := range m.fleets() {
			if asked.Who.Name == "" || m.partOf(asked.Who.Name).number == partition {
				pages = append(pages, fleet.Page(now, asked.Who, max(pageSize/len(m.parts), 8)))
				result.Partitions = append(result.Partitions, partition)
			}
		}
		result.Who = presence.Merge(asked.Who, pages)
	case *meshpb.Question_Sessions:
		result.Receipt = new(serverpb.SessionReceipt)
		sessions := m.byPartition(asked.Sessions.Sessions)
		for partition, fleet := range m.fleets() {
			if slices.Contains(q.Partitions, partition) {
				result.Receipt.Resend = fleet.ReportSessions(now, with(asked.Sessions, sessions[partition])).Resend || result.Receipt.Resend
				result.Partitions = append(result.Partitions, partition)
			}
		}
	case *meshpb.Question_Service:
		result.Reply, result.Failure = m.gateway.Serve(asked.Service.Name, cmp.Or(asked.Service.Caller, new(wire.Claims)), cmp.Or(asked.Service.Request, new(wire.Content)))
	case *meshpb.Question_Disconnect:
		result.Disconnected = m.gateway.Disconnect(asked.Disconnect)
	default:
		result.Status = &wire.ServerList{Servers: []*wire.Server{m.gateway.ServerInfo()}}
		for _, fleet := range m.fleets() {
			known, online := fleet.Census()
			add(result.Status, &wire.ServerList{Servers: fleet.LoginServers(), Known: known, Online: online})
		}
	}
	return result
}

// covered returns how many partitions the results speak for.
func covered(results []*meshpb.Result) int {
	spoken := make(map[uint32]bool)
	for _, result := range results {
		for _, partition := range result.Partitions {
			spoken[partition] = true
		}
	}
	return len(spoken)
}

// Who implements broker.Mesh.
func (m *Mesh) Who(query *wire.WhoQuery) (page *wire.WhoPage, _ *wire.Failure) {
	if !m.patiently(keeperPatience, func() bool {
		results := m.askAll(&meshpb.Question{Asked: &meshpb.Question_Who{Who: query}})
		var pages []*wire.WhoPage
		for _, result := range results {
			pages = append(pages, result.Who)
		}
		page = presence.Merge(query, pages)
		return covered(results) == len(m.parts) || query.Name != "" && covered(results) == 1
	}) {
		return nil, errNoKeeper
	}
	return page, nil
}

// ReportSessions implements broker.Mesh. Each keeper gets its share, also if that is
// empty, since a report shows that its login server lives.
func (m *Mesh) ReportSessions(report *serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure) {
	sessions := m.byPartition(report.Sessions)
	results := m.ask(func(p *peer) *meshpb.Question {
		share := with(report, nil)
		q := &meshpb.Question{Asked: &meshpb.Question_Sessions{Sessions: share}}
		for i := range m.parts {
			if _, keeper := m.parts[i].keptBy(); keeper == p {
				q.Partitions, share.Sessions = append(q.Partitions, uint32(i)), append(share.Sessions, sessions[i]...)
			}
		}
		return q
	})
	if covered(results) < len(m.parts) {
		return nil, errNoKeeper
	}
	return &serverpb.SessionReceipt{Resend: slices.ContainsFunc(results, func(r *meshpb.Result) bool { return r.Receipt.GetResend() })}, nil
}

func (m *Mesh) byPartition(all []*wire.SessionState) [][]*wire.SessionState {
	sessions := make([][]*wire.SessionState, len(m.parts))
	for _, s := range all {
		partition := m.node.PartitionOf(s.Name)
		sessions[partition] = append(sessions[partition], s)
	}
	return sessions
}

// with returns a report like r that names other sessions.
func with(r *serverpb.SessionReport, sessions []*wire.SessionState) *serverpb.SessionReport {
	return &serverpb.SessionReport{Server: r.Server, Run: r.Run, Total: r.Total, Counts: r.Counts, Restart: r.Restart, Complete: r.Complete, Sessions: sessions}
}

// Status implements broker.Mesh. It leaves out the gateways that are out of reach.
func (m *Mesh) Status() *wire.ServerList {
	status := new(wire.ServerList)
	for _, result := range m.askAll(new(meshpb.Question)) {
		add(status, result.Status)
	}
	return status
}

// add joins more into sum, where each server then stands once, the gateways first.
func add(sum, more *wire.ServerList) {
	order := func(a, b *wire.Server) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Address, b.Address))
	}
	sum.Servers = append(sum.Servers, more.GetServers()...)
	slices.SortStableFunc(sum.Servers, order)
	sum.Servers = slices.CompactFunc(sum.Servers, func(a, b *wire.Server) bool { return order(a, b) == 0 })
	sum.Known += more.GetKnown()
	if sum.Online == nil {
		sum.Online = make(map[string]uint64)
	}
	for kind, n := range more.GetOnline() {
		sum.Online[kind] += n
	}
}

// Disconnect implements broker.Mesh.
func (m *Mesh) Disconnect(who string) bool {
	return slices.ContainsFunc(m.askAll(&meshpb.Question{Asked: &meshpb.Question_Disconnect{Disconnect: who}}), (*meshpb.Result).GetDisconnected)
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
