package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	loginName = name.ServerPrefix + "login"
	// balancerTurn is how long a balancer has to lead to a gateway, when there is another way to try.
	balancerTurn = 3 * time.Second
)

// A sessionReporter is a login server's Agent at the gateway. It connects when
// there is something to report, so logins never wait for a gateway.
type sessionReporter struct {
	config    agent.Config
	balancers []string
	turn      int
	misses    int          // balancers tried since the last link, or the last try of known
	known     string       // the gateway last linked to
	agent     *agent.Agent // nil while there is no link
	heard     atomic.Bool  // a gateway has taken a report
}

func newSessionReporter(key *token.Key, balancers, gateways []string, useTLS bool) (*sessionReporter, error) {
	t, err := key.Issue(&wire.Claims{Name: loginName, Server: true, Shared: true}, time.Now())
	if err != nil {
		return nil, err
	}
	return &sessionReporter{balancers: balancers, config: agent.Config{Token: t.Text(), Gateways: gateways, NoLogin: true, NoTLS: !useTLS}}, nil
}

// Report implements login.Gateway.
func (r *sessionReporter) Report(ctx context.Context, report *serverpb.SessionReport) (*serverpb.SessionReceipt, error) {
	body, err := proto.Marshal(report)
	if err != nil {
		return nil, err
	}
	if r.agent == nil {
		if err := r.connect(ctx); err != nil {
			return nil, err
		}
	}
	r.known = cmp.Or(r.agent.Status().Gateway, r.known)
	reply, err := r.agent.Request(ctx, name.Gateway, &agent.Message{Type: "sessions", Body: body})
	if err != nil {
		// Its balancer may be gone too, or the gateway hung or cut off from its cluster: start over with the next.
		if r.agent.Status().Gateway == "" || errors.Is(err, agent.ErrBusy) || errors.Is(err, agent.ErrTimeout) {
			_ = r.close()
		}
		return nil, err
	}
	r.heard.Store(true)
	receipt := new(serverpb.SessionReceipt)
	return receipt, proto.Unmarshal(reply.Body, receipt)
}

func (r *sessionReporter) connect(ctx context.Context) (err error) {
	if len(r.config.Gateways) == 0 && (len(r.balancers) > 1 || r.known != "") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, balancerTurn)
		defer cancel()
	}
	if r.agent, err = agent.Connect(ctx, r.nextWay()); err == nil {
		r.misses = 0
	}
	return err
}

// nextWay takes the set gateways in turn or, with none set, the balancers. When
// those have all failed it gives the known gateway one try, since that can outlive them.
func (r *sessionReporter) nextWay() agent.Config {
	config := r.config
	switch set := config.Gateways; {
	case len(set) > 0:
		config.Gateways = slices.Concat(set[1:], set[:1])
		r.config = config
	case r.misses >= len(r.balancers) && r.known != "":
		config.Gateways, r.misses = []string{r.known}, 0
	default:
		config.Server = r.balancers[r.turn%len(r.balancers)]
		r.turn++
		r.misses++
	}
	return config
}

func (r *sessionReporter) close() error {
	if r.agent != nil {
		r.agent.Close()
		r.agent = nil
	}
	return nil
}
