package presence

import (
	"cmp"
	"slices"
	"time"

	"github.com/mooring/mooring/internal/auth/noise"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// silence is how long a login server may go without a report before its sessions count as over.
const silence = 10 * time.Second

// A loginServer is one run of one.
type loginServer struct {
	address  string
	total    uint64
	counts   *wire.Counts
	heard    time.Time
	listed   bool               // it has begun a full list
	sessions map[*terminal]bool // false while a full list has yet to name it
}

// ReportSessions takes in a login server's news.
func (f *Table) ReportSessions(now time.Time, report *serverpb.SessionReport) *serverpb.SessionReceipt {
	f.mu.Lock()
	defer f.mu.Unlock()
	server := f.servers[report.Run]
	if server == nil {
		server = &loginServer{sessions: make(map[*terminal]bool)}
		f.servers[report.Run] = server
	}
	server.address, server.total, server.counts, server.heard = report.Server, report.Total, report.Counts, now
	if report.Restart {
		server.listed = true
		for t := range server.sessions {
			server.sessions[t] = false
		}
	}
	for _, s := range report.Sessions {
		f.session(now, server, s)
	}
	if report.Complete {
		for t, named := range server.sessions {
			if !named {
				f.endSession(now, t, "its login server no longer lists it", 0)
			}
		}
	}
	return &serverpb.SessionReceipt{Resend: !server.listed}
}

func (f *Table) session(now time.Time, server *loginServer, s *wire.SessionState) {
	switch {
	case s.Refusal != "":
		f.refused(now, s.Name, s.Refusal)
	case s.Ended != "":
		// News of a superseded session must not take the terminal offline.
		if t := f.find(s.Name); t != nil && t.server == server && t.session.Id == s.Id {
			f.endSession(now, t, s.Ended, time.Duration(s.SilentMillis)*time.Millisecond)
		}
	default:
		t := f.findOrMake(s.Name)
		if t == nil || t.server != server && began(s, now) < began(t.session, now) {
			return
		}
		if t.server != nil {
			delete(t.server.sessions, t)
		}
		s.Kind = cmp.Or(s.Kind, nat.Unknown.String())
		f.history.followed(now, t, s)
		t.server, server.sessions[t] = server, true
		t.session = s
		f.place(t, s.Public, s.Kind)
		f.update(now, t, "")
	}
}

// began orders sessions. One that is dated in the future began before the clocks were set back, and so before all others.
func began(s *wire.SessionState, now time.Time) int64 {
	if s.GetSince() > now.Add(noise.MaxSkew).UnixMilli() {
		return 0
	}
	return s.GetSince()
}

func (f *Table) endSession(now time.Time, t *terminal, why string, silentFor time.Duration) {
	f.history.loggedOut(now, t, why)
	t.heardUntil(now, silentFor)
	left := "its session ended: " + why
	if t.wasExpelled() {
		left = t.left // an Agent logs out when its link is refused, which is only the consequence
	}
	delete(t.server.sessions, t)
	t.server, t.session = nil, nil
	f.update(now, t, left)
}

// Tick gives up on silent login servers, and on terminals that a restart left unaccounted for.
func (f *Table) Tick(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for run, server := range f.servers {
		if now.Sub(server.heard) > silence {
			delete(f.servers, run)
			for t := range server.sessions {
				f.endSession(now, t, "its login server fell silent", now.Sub(server.heard))
			}
		}
	}
	if !f.settleAt.IsZero() && now.After(f.settleAt) {
		f.settleAt = time.Time{}
		f.terminals.Ascend(func(t *terminal) bool {
			if t.toldOnline && !t.online { // so not a temporary name, which update would delete
				f.update(now, t, leftNotReturned)
			}
			return true
		})
	}
}

// LoginServers returns those that report, by address. Of two runs at one address it gives the later.
func (f *Table) LoginServers() []*wire.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := make(map[string]*loginServer)
	for _, server := range f.servers {
		if other := latest[server.address]; other == nil || server.heard.After(other.heard) {
			latest[server.address] = server
		}
	}
	var servers []*wire.Server
	for _, server := range latest {
		servers = append(servers, &wire.Server{Role: "login", Address: server.address, Load: server.total, Counts: server.counts})
	}
	slices.SortFunc(servers, func(a, b *wire.Server) int { return cmp.Compare(a.Address, b.Address) })
	return servers
}
