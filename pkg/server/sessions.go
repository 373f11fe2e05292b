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
	// balancerTimeout is how long a balancer has to lead to a gateway, when there is another way to try.
	balancerTimeout = 3 * time.Second
)

// A sessionReporter is the Agent by which a login server tells a gateway of its login sessions.
// It connects when there is something to report, so a login never waits for a gateway.
type sessionReporter struct {
	config          agent.Config
	balancers       []string
	nextBalancer    int
	failedBalancers int          // since the last connection, or the last try of lastGateway
	lastGateway     string       // that it was connected to
	agent           *agent.Agent // nil while it is not connected
	reported        atomic.Bool  // A gateway has taken a report.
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
	r.lastGateway = cmp.Or(r.agent.Status().Gateway, r.lastGateway)
	reply, err := r.agent.Request(ctx, name.Gateway, &agent.Message{Type: "sessions", Body: body})
	if err != nil {
		// The gateway may be gone, hung, or cut off from its cluster. Start over, with the next gateway or balancer.
		if r.agent.Status().Gateway == "" || errors.Is(err, agent.ErrBusy) || errors.Is(err, agent.ErrTimeout) {
			_ = r.close()
		}
		return nil, err
	}
	r.reported.Store(true)
	receipt := new(serverpb.SessionReceipt)
	return receipt, proto.Unmarshal(reply.Body, receipt)
}

func (r *sessionReporter) connect(ctx context.Context) (err error) {
	if len(r.config.Gateways) == 0 && (len(r.balancers) > 1 || r.lastGateway != "") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, balancerTimeout)
		defer cancel()
	}
	if r.agent, err = agent.Connect(ctx, r.nextConfig()); err == nil {
		r.failedBalancers = 0
	}
	return err
}

// nextConfig takes the configured gateways in turn or, if there are none, the balancers. When all
// balancers have failed, it tries the last gateway once, since that can outlive them.
func (r *sessionReporter) nextConfig() agent.Config {
	config := r.config
	switch set := config.Gateways; {
	case len(set) > 0:
		config.Gateways = slices.Concat(set[1:], set[:1])
		r.config = config
	case r.failedBalancers >= len(r.balancers) && r.lastGateway != "":
		config.Gateways = []string{r.lastGateway}
		r.failedBalancers = 0
	default:
		config.Server = r.balancers[r.nextBalancer%len(r.balancers)]
		r.nextBalancer++
		r.failedBalancers++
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
