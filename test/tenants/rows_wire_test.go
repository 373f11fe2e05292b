package tenants

import (
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/stream"
	"github.com/mooring/mooring/pkg/wire"
)

// These rows speak the Agent's protocol without the library. They see the fields that it hides, such as cursors, and set
// those that it leaves alone. They also get as far as the gateway with what the library itself would refuse, such as an enrolment token.

type wireClient struct {
	probe  *probe
	conn   net.Conn
	lastID uint64
}

// withWire returns a row's function that logs in for a call.
func withWire(call func(*probe, *wireClient) error) func(*probe) error {
	return func(p *probe) error {
		conn, err := p.dial("gateway")
		if err != nil {
			return err
		}
		held := rig.Must(token.Parse(p.token))
		hello := &wire.Hello{Version: wire.Version, Claims: held.Public, Nonce: []byte(rand.Text()[:16]), Instance: mathrand.Uint64(), Live: 1 << 20}
		var challenge wire.Challenge
		if err := stream.Exchange(conn, wire.KindHello, hello, wire.KindChallenge, &challenge); err != nil {
			return err
		}
		proof, _ := held.Proofs(hello.Nonce, challenge.Nonce)
		if err := stream.Exchange(conn, wire.KindProof, &wire.Proof{Proof: proof}, wire.KindWelcome, new(wire.Welcome)); err != nil {
			return err
		}
		return call(p, &wireClient{probe: p, conn: conn})
	}
}

// exchange sends a frame, and reads until one of the wanted kind comes.
func (c *wireClient) exchange(kind wire.Kind, payload proto.Message, want wire.Kind, into proto.Message) error {
	_, err := c.conn.Write(wire.AppendFrame(nil, kind, payload))
	frames := wire.Splitter{Limit: wire.FrameLimit(wire.MaxBody)}
	for answered := false; err == nil && !answered; {
		data := make([]byte, frames.Lacking())
		if _, err := io.ReadFull(c.conn, data); err != nil {
			return err
		}
		err = frames.Feed(data, func(kind wire.Kind, payload []byte) error {
			answered = kind == want
			if kind == wire.KindClose {
				return stream.CloseReason(payload)
			} else if answered {
				return wire.Decode(payload, into)
			}
			return nil
		})
	}
	return err
}

// ask makes a request of the gateway's own service, and shows the answer.
func (c *wireClient) ask(operation string, query, answer proto.Message) error {
	c.lastID++
	content := &wire.Content{Type: operation, Body: rig.Must(proto.Marshal(query))}
	request := &wire.Envelope{To: "mooring/gateway", Id: c.lastID, Content: rig.Must(proto.Marshal(content))}
	var reply wire.Envelope
	if err := c.exchange(wire.KindRequest, request, wire.KindReply, &reply); err != nil {
		return err
	} else if reply.Failure != nil {
		return reply.Failure
	}
	err := errors.Join(proto.Unmarshal(reply.Content, content), proto.Unmarshal(content.Body, answer))
	c.probe.show(answer)
	return err
}

// askForPages shows every page of a query, with its cursor.
func (c *wireClient) askForPages(operation string, query *wire.QueueQuery) error {
	for {
		var page wire.QueuePage
		if err := c.ask(operation, query, &page); err != nil || len(page.Cursor) == 0 {
			return err
		}
		query.Cursor = page.Cursor
	}
}

func wireRows() (rows []row) {
	add := func(name string, k kind, by []actor, want string, call func(*probe, *wireClient) error) {
		rows = append(rows, row{name: "wire " + name, kind: k, by: by, want: want, do: withWire(call)})
	}
	who := func(filter *wire.WhoFilter) func(*probe, *wireClient) error {
		return func(_ *probe, c *wireClient) error {
			return c.ask("who", &wire.WhoQuery{Filter: filter}, new(wire.WhoPage))
		}
	}
	add("who", listing, staff, "{secret}", who(nil))
	add("who with a scope of its choice", listing, staff, "{secret}", who(&wire.WhoFilter{Scope: []string{"*"}}))
	add("who searching", listing, staff, "{secret}", who(&wire.WhoFilter{Search: "/door"}))
	add("who counting", totals, staff, "matching:[1-9]", who(&wire.WhoFilter{Where: "site = 'north'", Sort: "note", Limit: 1}))
	add("who page by page", listing, staff, "after:", func(_ *probe, c *wireClient) error {
		query := &wire.WhoQuery{Filter: &wire.WhoFilter{Where: "name LIKE '%/door%'", Sort: "note", Descending: true, Limit: 1}}
		for {
			var page wire.WhoPage
			if err := c.ask("who", query, &page); err != nil || !page.More {
				return err
			}
			query.After = page.After
		}
	})
	add("who by name, with a filter", named, staff, "{secret}", func(p *probe, c *wireClient) error {
		return c.ask("who", &wire.WhoQuery{Name: p.site.terminal, Filter: &wire.WhoFilter{Scope: []string{"*"}}}, new(wire.WhoPage))
	})
	add("status", totals, staff, "known:[1-9]", func(_ *probe, c *wireClient) error {
		return c.ask("status", new(emptypb.Empty), new(wire.ServerList))
	})
	add("history", named, staff, "linked", func(p *probe, c *wireClient) error {
		return c.ask("history", &wire.HistoryQuery{Name: p.site.terminal}, new(wire.HistoryPage))
	})
	add("disconnect", destructive, only(operator), "success", func(p *probe, c *wireClient) error {
		return c.ask("disconnect", &wire.WhoQuery{Name: p.site.tracker}, new(wire.WhoPage))
	})
	add("register, only checking", named, only(operator), `^\nsuccess`, func(p *probe, c *wireClient) error {
		change := &wire.RegistryChange{Check: true, Registrations: []*wire.Registration{{Name: p.site.terminal}}}
		return c.ask("register", change, new(wire.RegistryResult))
	})
	add("enrolled", named, only(enrolment), "enrolled already", func(p *probe, c *wireClient) error {
		return c.ask("enrolled", &wire.EnrolmentQuery{Name: p.site.terminal, Secret: []byte(rand.Text())}, new(wire.EnrolmentQuery))
	})
	add("peers", named, staff, "revoked:true", func(p *probe, c *wireClient) error {
		if p.actor == enrolled { // Any client may have dialled a terminal, so that is told of any name. docs/security.md says so.
			return errors.ErrUnsupported
		}
		return c.ask("peers", &wire.Standings{Peers: []*wire.Standing{{Name: p.site.terminal + "-stolen"}}}, new(wire.Standings))
	})

	add("queues", paged, staff, "cursor:", func(_ *probe, c *wireClient) error { return c.askForPages("queues", new(wire.QueueQuery)) })
	add("queues by name", named, staff, "messages:", func(p *probe, c *wireClient) error {
		return c.ask("queues", &wire.QueueQuery{Queue: p.site.queue()}, new(wire.QueuePage))
	})
	add("browse retained values", paged, staff, "cursor:", func(_ *probe, c *wireClient) error {
		return c.askForPages("browse", &wire.QueueQuery{Queue: "topic:*/*c*r*o*w*d*/*00"})
	})
	add("browse {queue}", named, readers, "{secret}", func(p *probe, c *wireClient) error {
		return c.askForPages("browse", &wire.QueueQuery{Queue: p.site.queue()})
	})

	add("Kept", named, senders, "success", func(p *probe, c *wireClient) error { return c.call(wire.KindKept, p.envelope("{queue}")) })
	add("Request", named, only(operator), "{secret}", func(p *probe, c *wireClient) error {
		var reply wire.Envelope
		err := c.exchange(wire.KindRequest, p.envelope("{terminal}"), wire.KindReply, &reply)
		return p.result(&reply, err)
	})
	for _, dest := range []string{"{terminal}", "{topic}"} {
		add("Notify "+dest, named, only(operator), heard, func(p *probe, c *wireClient) error {
			if _, err := c.conn.Write(wire.AppendFrame(nil, wire.KindNotify, p.envelope(dest))); err != nil {
				return err
			}
			return c.exchange(wire.KindPing, new(emptypb.Empty), wire.KindPong, new(emptypb.Empty))
		})
	}
	add("Subscribe with grants of its choice", live, senders, "{secret}", func(p *probe, c *wireClient) error {
		request := &wire.Subscribe{Id: 1, To: "topic:*", Durable: "chosen", Grants: []string{"topic:*"}, Live: 1 << 20, Kept: wire.MaxPrefetch}
		if err := c.call(wire.KindSubscribe, request); err != nil {
			return err
		}
		_, err := io.Copy(&p.shown, c.conn)
		return err
	})
	return rows
}

// call sends a frame that gets an Answer, and returns the failure in that.
func (c *wireClient) call(kind wire.Kind, payload proto.Message) error {
	var answer wire.Answer
	if err := c.exchange(kind, payload, wire.KindAnswer, &answer); err != nil || answer.Failure == nil {
		return err
	}
	return answer.Failure
}

// envelope returns the probe's message as the first of a connection.
func (p *probe) envelope(dest string) *wire.Envelope {
	return &wire.Envelope{To: p.fill(dest), Id: 1, Content: rig.Must(proto.Marshal(&wire.Content{Body: []byte(p.body())}))}
}
