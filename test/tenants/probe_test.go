package tenants

import (
	"context"
	"fmt"
	"iter"
	"net"
	"regexp"
	"strings"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

// A probe is one actor's try of one row on one site. It collects all that the actor is shown.
type probe struct {
	ctx     context.Context
	gateway *testbed.Deployment
	world   *world
	actor   actor
	token   string
	asker   *tenant
	site    *site
	live    bool

	shown     rig.Buffer
	forgotten int // the bytes of shown that matches passes over
	heardFrom int // likewise, of what the site has heard
	done      chan struct{}
}

// start runs a row until it returns, which a live one does when ctx ends.
func (t trial) start(ctx context.Context, r row, a actor, s *site) *probe {
	tokens := map[actor]string{
		viewer: t.own.viewer, operator: t.own.operator, enrolled: t.own.handset.token, enrolment: t.own.enrolment, admin: t.adminToken,
	}
	ctx, stop := context.WithCancel(ctx)
	p := &probe{
		ctx: ctx, gateway: t.away, world: t.world, actor: a, token: tokens[a], asker: t.own, site: s, live: r.kind == live,
		heardFrom: len(s.heard.String()), done: make(chan struct{}),
	}
	go func() {
		defer close(p.done)
		defer stop()
		if err := r.do(p); err != nil {
			p.show("error:", err)
		} else {
			p.show("success")
		}
	}()
	return p
}

func (t trial) run(r row, a actor, s *site) *probe {
	t.Helper()
	p := t.start(t.Ctx, r, a, s)
	rig.Next(t, p.done)
	t.Check(t.Ctx.Err())
	return p
}

func (p *probe) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// fill replaces the words in braces with the names of the site's things, or with the asker's own.
func (p *probe) fill(text string) string {
	s := p.site
	return strings.NewReplacer(
		"{terminal}", s.terminal, "{tracker}", s.tracker, "{queue}", s.queue(), "{topic}", s.topic(), "{durable}", s.durable(),
		"{lamp}", s.lamp(), "{id}", s.messageID, "{secret}", s.secret(), "{frames}", s.frames(), "{latitude}", fmt.Sprint(p.asker.latitude),
		"{customer}", p.asker.name, "{trackers}", p.asker.trackers, "{own}", p.asker.handset.terminal,
	).Replace(text)
}

// body returns the text of the messages that the probe sends.
func (p *probe) body() string { return "from-" + p.asker.name }

func (p *probe) show(values ...any) { fmt.Fprintln(&p.shown, values...) }

// showAll shows each value of a list, and returns the list's error.
func showAll[T any](p *probe, list iter.Seq2[T, error]) error {
	for value, err := range list {
		if err != nil {
			return err
		}
		fmt.Fprintf(&p.shown, "%+v\n", value)
	}
	return nil
}

func (p *probe) output() string { return p.shown.String() }

// forget has matches look only at what is shown from now on.
func (p *probe) forget() { p.forgotten = len(p.output()) }

// matches searches the output for a regular expression or, if that is heard, what the site has heard since the probe began.
func (p *probe) matches(want string) bool {
	text := p.output()[p.forgotten:]
	if want == heard {
		text = p.site.heard.String()[p.heardFrom:]
	}
	return regexp.MustCompile(p.fill(want)).MatchString(text)
}

// incidental matches what differs between any two answers: the ids of instances, times and durations.
var incidental = regexp.MustCompile(`~[0-9a-f]{16}|\d{4}-\d\d-\d\dT[\d:.]+Z|\b1\d{12}\b|\b[\d.]+[µm]?s\b`)

// neutralOutput returns the output without the names that the probe itself has given, and without what is incidental.
func (p *probe) neutralOutput() string {
	output := strings.NewReplacer(p.site.terminal, "{terminal}", p.site.tracker, "{tracker}").Replace(p.output())
	return incidental.ReplaceAllString(output, "…")
}

// dial connects to one of the gateway's listeners until the probe ends.
func (p *probe) dial(listener string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.gateway.Addr[listener])
	if err == nil {
		context.AfterFunc(p.ctx, func() { conn.Close() })
	}
	return conn, err
}
