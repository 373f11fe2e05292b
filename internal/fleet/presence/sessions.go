package presence

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// reportTimeout is how long a login server may go without reporting before its sessions count as ended.
const reportTimeout = 10 * time.Second

// A loginServer is one login server process. A restart creates a new one.
type loginServer struct {
	address    string
	total      uint64 // the number of sessions that it last reported
	counts     *wire.Counts
	lastReport time.Time
	listed     bool               // it has begun to send a full list of its sessions
	sessions   map[*terminal]bool // the value is false while a full list is arriving and has not yet named the terminal
}

// ReportSessions applies a login server's report. The receipt asks for a full list of the
// server's sessions if the Table has not had one.
func (table *Table) ReportSessions(now time.Time, report *serverpb.SessionReport) *serverpb.SessionReceipt {
	table.mu.Lock()
	defer table.mu.Unlock()
	server := table.servers[report.Run]
	if server == nil {
		server = &loginServer{sessions: make(map[*terminal]bool)}
		table.servers[report.Run] = server
	}
	server.address = report.Server
	server.total = report.Total
	server.counts = report.Counts
	server.lastReport = now
	if report.Restart {
		server.listed = true
		for t := range server.sessions {
			server.sessions[t] = false
		}
	}
	for _, s := range report.Sessions {
		table.applySession(now, server, s)
	}
	if report.Complete {
		for t, named := range server.sessions {
			if !named {
				table.endSession(now, t, "its login server no longer lists it", 0)
			}
		}
	}
	return &serverpb.SessionReceipt{Resend: !server.listed}
}

// applySession applies one entry of a report: a refused login, an ended session or a current session.
func (table *Table) applySession(now time.Time, server *loginServer, s *wire.SessionState) {
	switch {
	case s.Refusal != "":
		table.recordRefusal(now, s.Name, s.Refusal)
	case s.Ended != "":
		// The end of a session that has been replaced must not take the terminal offline.
		if t := table.find(s.Name); t != nil && t.server == server && t.session.Id == s.Id {
			table.endSession(now, t, s.Ended, time.Duration(s.SilentMillis)*time.Millisecond)
		}
	default:
		t := table.findOrCreate(s.Name)
		if t == nil {
			return
		}
		if t.server != server && startTime(s, now) < startTime(t.session, now) {
			return // the terminal has a newer session with another login server
		}
		if t.server != nil {
			delete(t.server.sessions, t)
		}
		s.Kind = cmp.Or(s.Kind, nat.Unknown.String())
		table.sessionReported(now, t, server, s)
		server.sessions[t] = true
		t.server = server
		t.session = s
		table.setLocation(t, s.Public, s.Kind)
		table.update(now, t, "")
	}
}

// startTime returns the time by which sessions are ordered. A session dated in the future must have
// begun before the clocks were set back, so it sorts before all others.
func startTime(s *wire.SessionState, now time.Time) int64 {
	if s.GetSince() > now.Add(noise.MaxSkew).UnixMilli() {
		return 0
	}
	return s.GetSince()
}

func (table *Table) endSession(now time.Time, t *terminal, reason string, silentFor time.Duration) {
	table.record(t, now.UnixMilli(), "logged-out", reason)
	t.updateLastSeen(now, silentFor)
	left := "its session ended: " + reason
	if t.disconnectedByRefusal() {
		left = t.left // an Agent logs out when its connection is refused, so the refusal is the real reason
	}
	delete(t.server.sessions, t)
	t.server = nil
	t.session = nil
	table.update(now, t, left)
}

// Tick ends the sessions of login servers that have stopped reporting. Once restartGrace has passed,
// it also announces as offline the terminals that have not returned. Call it periodically.
func (table *Table) Tick(now time.Time) {
	table.mu.Lock()
	defer table.mu.Unlock()
	for run, server := range table.servers {
		if now.Sub(server.lastReport) > reportTimeout {
			delete(table.servers, run)
			for t := range server.sessions {
				table.endSession(now, t, "its login server fell silent", now.Sub(server.lastReport))
			}
		}
	}
	if !table.graceEnd.IsZero() && now.After(table.graceEnd) {
		table.graceEnd = time.Time{}
		for _, t := range slices.SortedFunc(maps.Keys(table.earlier), func(a, b *terminal) int { return cmp.Compare(a.name, b.name) }) {
			table.endEarlierConnection(t, table.started.UnixMilli())
			if t.announcedOnline && !t.online {
				table.update(now, t, leftNotReturned)
			}
		}
		table.earlier = nil
	}
	table.expireFlaps(now)
}

// LoginServers returns the login servers that are reporting, sorted by address.
// Of two processes at one address, it returns the one that reported last.
func (table *Table) LoginServers() (servers []*wire.Server) {
	table.mu.Lock()
	defer table.mu.Unlock()
	latestFirst := slices.SortedFunc(maps.Values(table.servers), func(a, b *loginServer) int {
		return cmp.Or(cmp.Compare(a.address, b.address), b.lastReport.Compare(a.lastReport))
	})
	for _, server := range slices.CompactFunc(latestFirst, func(a, b *loginServer) bool { return a.address == b.address }) {
		servers = append(servers, &wire.Server{Role: "login", Address: server.address, Load: server.total, Counts: server.counts})
	}
	return servers
}
