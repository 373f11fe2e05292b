package broker

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/wire"
)

// A Service answers requests inside the gateway. In a cluster, every gateway's is asked.
type Service struct {
	// Serve must not block, and its calls may overlap.
	Serve func(caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure)
	// Merge makes one reply of several gateways'. Without it, the caller's own gateway comes first.
	Merge func([]*wire.Content) (*wire.Content, *wire.Failure)
}

// AddService has s answer those who may send to the name, which starts with
// name.ServerPrefix. Call it before Run.
func (g *Broker) AddService(name string, s Service) {
	if g.services == nil {
		g.services = make(map[string]Service)
	}
	g.services[name] = s
}

// isService reports whether a name may be that of a Service, here or on another gateway.
func (g *Broker) isService(to string) bool {
	return strings.HasPrefix(to, name.ServerPrefix) && (g.services[to].Serve != nil || g.mesh != nil && len(g.outletsFor(to)) == 0)
}

// Serve calls one of this gateway's Services. If there is none of that name, it returns neither result.
func (g *Broker) Serve(service string, caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure) {
	s, ok := g.services[service]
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

func (g *Broker) callService(r *request, to string, content []byte) {
	var request wire.Content
	answer := func() *wire.Failure {
		reply, failure := g.gather(to, r.caller.claims, &request)
		if failure == nil {
			encoded, _ := proto.Marshal(reply) // Serve has tried that
			r.reply(&codec.Envelope{From: []byte(to), Content: encoded})
		}
		return failure
	}
	failure := cmp.Or(r.caller.checkSend(to), unpack(content, &request))
	if failure == nil {
		failure = g.inquire(r, answer)
	}
	if failure != nil {
		r.fail(failure)
	}
}

func (g *Broker) gather(service string, caller *wire.Claims, request *wire.Content) (*wire.Content, *wire.Failure) {
	if g.mesh == nil {
		return g.Serve(service, caller, request)
	}
	replies, failure := g.mesh.Call(service, caller, request)
	if failure != nil {
		return nil, failure
	}
	if merge := g.services[service].Merge; merge != nil {
		return merge(replies)
	}
	return replies[0], nil
}
