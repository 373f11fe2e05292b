package broker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A roll hears who comes and goes. Outside a cluster it is the gateway's own Fleet.
type roll interface {
	// Disconnected notes the end of a link, and for how long it had been silent by then.
	Disconnected(now time.Time, who, why string, silence time.Duration)
	UDPBlocked(now time.Time, who string)
	Refused(now time.Time, who, why string)
	// KeySaved notes the key of the token that a linked name has saved. Key 0 is no news.
	KeySaved(now time.Time, who string, key uint32)
	Online() (all, blocked int)
	Tick(now time.Time)
}

// A Mesh makes the gateways of a cluster act as one for live messages and presence.
type Mesh interface {
	roll
	// Attach is the first call. Others may come before Run.
	Attach(g *Broker)
	// Run adds a Peer to the Gateway for each other gateway, until ctx ends. It calls joined
	// once it knows their links, or has waited long enough.
	Run(ctx context.Context, joined func()) error

	// Register tells all that a name's link is here, until LinkDown. If a later one turns
	// up elsewhere, it calls displace, which must not block.
	Register(who, address string, instance uint64, displace func(instance uint64, address string))
	// Locate returns the gateway with a name's newest link, which is nil for this one.
	Locate(who string) (p *Remote, linked bool)
	// Barrier calls done, which must not block, once every gateway that answers has
	// taken in all that it has been told.
	Barrier(done func())

	// These wait for other gateways.
	ReportSessions(*serverpb.SessionReport) (*serverpb.SessionReceipt, *wire.Failure)
	Who(*wire.WhoQuery) (*wire.WhoPage, *wire.Failure)
	Status() *wire.ServerList
	Disconnect(who string) bool
	// Call returns the replies of all gateways to a request for a Service, or a failure if none has one.
	Call(service string, caller *wire.Claims, request *wire.Content) ([]*wire.Content, *wire.Failure)
}

// maxInquiries bounds the requests that wait for other gateways' answers.
const maxInquiries = 1024

// joinMesh runs the Mesh, if there is one, until leave is called. It calls fail if that ends sooner.
func (g *Broker) joinMesh(fail func()) (leave func() error) {
	if g.mesh == nil {
		return func() error { return nil }
	}
	ctx, stop := context.WithCancel(context.Background())
	starting, joined := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		result <- g.mesh.Run(ctx, joined)
		joined()
		fail()
	}()
	<-starting.Done()
	return func() error {
		stop()
		return <-result
	}
}

// arrive makes l known, and lets its Welcome go once it can be reached.
func (g *Broker) arrive(l *link) {
	address := l.socket.RemoteAddr().String()
	if g.mesh == nil {
		g.fleet.Connected(time.Now(), l.name, address, l.savedKey)
		l.out.Flush()
		return
	}
	g.mesh.Register(l.name, address, l.instance, l.displace)
	g.mesh.KeySaved(time.Now(), l.name, l.savedKey)
	g.mesh.Barrier(l.out.Flush)
}

// displace closes l for a newer link of its name.
func (l *link) displace(instance uint64, address string) {
	if instance == l.instance { // either may be the one that the Agent has given up, so neither must end it
		l.close(wire.Fail(wire.Code_CODE_CUT, "the same Agent has connected again"))
	}
	l.close(wire.Fail(wire.Code_CODE_REPLACED,
		"%q has connected again from %s; a token holds one link, so give each process its own or issue it with --shared", l.name, address))
	l.inbox.shut() // at once, so that messages go to the newer
}

// awaitFollowing returns once the other gateways route to o. It holds up only o's own link, for one round trip.
func (g *Broker) awaitFollowing(o *outlet) {
	if g.mesh != nil && len(o.routes) > 0 {
		settled := make(chan struct{})
		g.mesh.Barrier(func() { close(settled) })
		<-settled
	}
}

// outletsFor returns where messages to a destination can leave, here or for another gateway.
func (g *Broker) outletsFor(to string) []*outlet {
	outlets := g.routes.Peek(to)
	if len(outlets) == 0 && g.mesh != nil {
		if p, _ := g.mesh.Locate(to); p != nil {
			return p.named
		}
	}
	return outlets
}

// inquire calls answer, which answers r or says why not. In a cluster that takes other
// gateways, so it gets a goroutine.
func (g *Broker) inquire(r *request, answer func() *wire.Failure) *wire.Failure {
	if g.mesh == nil {
		defer r.caller.touch(r.caller)
		return answer()
	}
	if g.inquiries.Add(1) > maxInquiries && !r.caller.claims.Server { // no Agent is to crowd out session reports
		g.inquiries.Add(-1)
		return wire.Fail(wire.Code_CODE_BUSY, "%d requests are waiting for other gateways; try again later", maxInquiries)
	}
	g.serving.Go(func() {
		defer g.inquiries.Add(-1)
		if failure := answer(); failure != nil {
			r.fail(failure)
		}
		r.caller.out.Flush()
	})
	return nil
}

// askMesh answers r with what ask finds out.
func askMesh[Q any, A proto.Message](r *request, ask func(Q) (A, *wire.Failure), question Q) *wire.Failure {
	return r.caller.g.inquire(r, func() *wire.Failure {
		answer, failure := ask(question)
		if failure == nil {
			r.succeed(answer)
		}
		return failure
	})
}
