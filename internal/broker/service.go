package broker

import (
	"cmp"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// These limit the requests that wait for the registry's store or for other gateways: in all, and under one token name.
const (
	maxWaitingRequests = 4096
	maxWaitingPerName  = 1024
)

var errTooManyWaiting = wire.Fail(wire.Code_CODE_BUSY, "too many requests are waiting for the store or for other gateways; try again later")

// A ServiceRequest is a request that the gateway answers itself. It must end in one call of Answer, from any goroutine.
type ServiceRequest struct {
	Client  *Client
	Content *wire.Content

	to      string
	request *request
	audited bool // Answer must wait for the audit trail.
}

// A Service answers the requests to one of the servers' own names. In a cluster, every gateway's Service is asked.
type Service struct {
	// Serve must not block, and its calls may overlap.
	Serve func(caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure)
	// Merge makes one reply of those of several gateways. Without it the first counts, and the caller's own gateway comes first.
	Merge func([]*wire.Content) (*wire.Content, *wire.Failure)
}

// SetAdmin sets the handler of requests to name.Gateway. It runs on the caller's Receiver. Call SetAdmin before Start.
func (b *Broker) SetAdmin(handle func(*ServiceRequest)) { b.admin = handle }

// AddService has s answer the clients that may send to a name, which starts with name.ServerPrefix. Call it before Start.
func (b *Broker) AddService(name string, s Service) { b.services[name] = s }

// answersItself reports whether requests to a name go to the admin handler or a Service, and not to a client.
// A server's name that no client holds may be that of a Service on another gateway.
func (b *Broker) answersItself(to string) bool {
	if !strings.HasPrefix(to, name.ServerPrefix) {
		return false
	}
	return to == name.Gateway || b.services[to].Serve != nil || len(b.subscribersOf(to)) == 0
}

// callBroker starts a ServiceRequest, or says why it cannot.
func (c *Client) callBroker(r *request, to string, content []byte) *wire.Failure {
	b := c.broker
	if to != name.Gateway { // The admin handler checks the grants for each kind of request itself.
		if failure := c.CheckSend(to); failure != nil {
			return failure
		}
	}
	call := &ServiceRequest{Client: c, Content: new(wire.Content), to: to, request: r}
	if err := wire.Decode(content, call.Content); err != nil {
		return wire.Fail(wire.Code_CODE_INVALID, "%v", err)
	}
	if to == name.Gateway {
		b.admin(call)
		return nil
	}
	call.AskMesh(func() (*wire.Content, *wire.Failure) {
		replies, failure := b.mesh.Call(to, c.claims, call.Content)
		if failure != nil {
			return nil, failure
		}
		if merge := b.services[to].Merge; merge != nil {
			return merge(replies)
		}
		return replies[0], nil
	})
	return nil
}

// Serve calls one of this gateway's Services. If it has none of that name, both results are nil.
func (b *Broker) Serve(service string, caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure) {
	s, ok := b.services[service]
	if !ok {
		return nil, nil
	}
	reply, failure := s.Serve(caller, request)
	if failure != nil {
		return nil, failure
	}
	if _, err := proto.Marshal(reply); err != nil {
		return nil, wire.Fail(wire.Code_CODE_HANDLER, "%v", err)
	}
	return cmp.Or(reply, new(wire.Content)), nil
}

// Answer ends the request with the failure or, if that is nil, with the reply.
func (c *ServiceRequest) Answer(reply *wire.Content, failure *wire.Failure) {
	if c.audited {
		c.audited = false
		c.Client.broker.recorder.AfterStored("", auditWait, func() { c.Answer(reply, failure) })
		return
	}
	if failure != nil {
		c.request.fail(failure)
		return
	}
	c.request.reply(codec.Envelope{From: []byte(c.to), Content: codec.Encode(reply)})
	c.request.caller.out.Flush()
}

// AskMesh is Await for an ask that can wait only for other gateways. On a single gateway, it needs no goroutine.
func (c *ServiceRequest) AskMesh(ask func() (*wire.Content, *wire.Failure)) {
	if c.Client.broker.isSingle() {
		c.Answer(ask())
	} else {
		c.Await(ask)
	}
}

// Await answers the request with the result of ask, which may wait for the store or for
// other gateways. It gives ask a goroutine of its own, so that the caller's Receiver goes on.
func (c *ServiceRequest) Await(ask func() (*wire.Content, *wire.Failure)) {
	b := c.Client.broker
	claims := c.Client.claims
	// Login servers are exempt from the limits, so that no client can crowd out their session reports.
	withinLimits := b.waitingRequests.add(token.Actor(claims), +1)
	if !withinLimits && !claims.Server {
		b.waitingRequests.add(token.Actor(claims), -1)
		c.Answer(nil, errTooManyWaiting)
		return
	}
	b.background.Go(func() {
		defer b.waitingRequests.add(token.Actor(claims), -1)
		c.Answer(ask())
	})
}

// requestCounts counts the requests that are in Await. The zero value has none.
type requestCounts struct {
	mu     sync.Mutex
	total  int
	byName map[string]int
}

// add changes a token name's count, and reports whether the counts are then within their limits.
func (r *requestCounts) add(tokenName string, n int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName = make(map[string]int)
	}
	r.total += n
	r.byName[tokenName] += n
	own := r.byName[tokenName]
	if own == 0 {
		delete(r.byName, tokenName)
	}
	return r.total <= maxWaitingRequests && own <= maxWaitingPerName
}
