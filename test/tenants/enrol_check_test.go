package tenants

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// check looks at what a rollout has left behind. It ends with every enrolled terminal online.
func (r *rollout) check() {
	enrolled := r.checkOwners()
	r.checkAuditTrail()

	// A terminal that has confirmed its enrolment must have its name before it has ever connected.
	confirmed := slices.DeleteFunc(slices.Clone(enrolled), func(t *terminal) bool { return t.mishap == crashAfterSaving })
	unconfirmed := slices.DeleteFunc(slices.Clone(enrolled), func(t *terminal) bool { return t.mishap != crashAfterSaving })
	r.forEach(confirmed, r.refuseSecondDevice)
	r.checkSuperseded(enrolled)
	r.forEach(enrolled, r.boot)
	for _, c := range r.customers {
		r.checkFleet(c)
	}
	r.forEach(unconfirmed, r.refuseSecondDevice)
}

// checkOwners checks that no name has two owners, and that each customer has exactly its limit. It returns the terminals that have an owner.
func (r *rollout) checkOwners() (enrolled []*terminal) {
	counts := make(map[*customer]int)
	for _, t := range r.terminals {
		switch {
		case len(t.enrolled) > 1:
			r.Errorf("%d devices have enrolled as %s", len(t.enrolled), t.name)
		case len(t.enrolled) == 1:
			counts[t.customer]++
			enrolled = append(enrolled, t)
		case len(t.received) > 0:
			r.Errorf("%s was sent a token, and was then locked out", t.name)
		}
	}
	for _, c := range r.customers {
		if counts[c] != r.limit {
			r.Fatalf("%s has enrolled %d names, and its limit is %d", c.name, counts[c], r.limit)
		}
	}
	return enrolled
}

// checkAuditTrail checks that the whole trail tells of exactly the enrolled names, and that each name's own tells of all that was done to it.
func (r *rollout) checkAuditTrail() {
	enrolments := make(map[string]uint64)
	for record, err := range r.admin.History(r.Ctx, new(wire.HistoryQuery)) {
		r.Check(err)
		if record.Type == "enrolled" {
			enrolments[record.Name] += 1 + record.Repeats
		}
	}
	repeated := func(t *terminal) bool { return t.mishap == answerLost && enrolments[t.name] > 1 }
	if !slices.ContainsFunc(r.terminals, repeated) {
		r.Error("no terminal has had to ask again for a token whose answer was lost")
	}
	for _, c := range r.customers {
		viewer := r.ConnectToken(c.viewer)
		r.forEach(r.terminalsOf(c), func(t *terminal) error {
			want := map[string]string{"registered": c.name + "-operator", "commanded": c.name + "-operator"}
			if len(t.enrolled) > 0 {
				want["enrolled"] = c.name + "-factory"
			}
			actors := make(map[string]string)
			for record, err := range viewer.History(r.Ctx, &wire.HistoryQuery{Name: t.name, Kinds: []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_AUDIT}}) {
				if err != nil {
					return err
				}
				actors[record.Type] = record.Actor
			}
			if !maps.Equal(actors, want) || (enrolments[t.name] > 0) != (len(t.enrolled) > 0) {
				return fmt.Errorf("its history has %v, want %v; the whole trail has %d enrolments of it", actors, want, enrolments[t.name])
			}
			return nil
		})
	}
}

// checkSuperseded checks that every token that was sent for a name is refused, except its owner's.
func (r *rollout) checkSuperseded(enrolled []*terminal) {
	var superseded atomic.Int64
	r.forEach(enrolled, func(t *terminal) error {
		for _, token := range t.received {
			if token == t.enrolled[0] {
				continue
			}
			if t.mishap == crashBeforeSaving && t.secret != nil {
				return errors.New("it has got another token for the same secret")
			}
			superseded.Add(1)
			if err := r.refuseToken(token); err != nil {
				return err
			}
		}
		return nil
	})
	if superseded.Load() == 0 {
		r.Error("no token was superseded")
	}
}

func (r *rollout) refuseToken(token string) error {
	a, err := agent.Connect(r.Ctx, r.TokenConfig(token))
	if err == nil {
		defer a.Close()
		// The other gateways of a cluster take a moment to hear of a revocation. They then close the connection.
		if len(r.proxies) > 1 && await.Receive(r.Ctx, a.Done()) {
			err = a.Status().Err
		}
	}
	return expect("connecting with a superseded token", err, agent.ErrRefused)
}

func (r *rollout) refuseSecondDevice(t *terminal) error {
	_, err := agent.Enrol(r.Ctx, r.enrolConfig(t, nil))
	return expect("enrolling a second device", err, agent.ErrForbidden)
}

// expect returns an error unless a step's result is the wanted one. Either may be nil.
func expect(step string, got, want error) error {
	if errors.Is(got, want) {
		return nil
	}
	return fmt.Errorf("%s gives %s, want %s", step, fmt.Sprint(got), fmt.Sprint(want))
}

// boot connects a terminal with its own token, reads its mail, and tries its grants. The terminal stays online.
func (r *rollout) boot(t *terminal) error {
	handler, mail := testbed.Collect()
	a, err := agent.Connect(r.Ctx, r.TokenConfig(t.enrolled[0], testbed.Handling(handler)))
	if err != nil {
		return err
	}
	r.Cleanup(a.Close)
	select {
	case m := <-mail:
		if a.Name() != t.name || m.Text() != t.mail() {
			return fmt.Errorf("it has the name %q, and the mail %q", a.Name(), m.Text())
		}
	case <-r.Ctx.Done():
		return fmt.Errorf("its mail has not come: %w", context.Cause(r.Ctx))
	}

	// The terminals of the two customers alternate, so these are the terminal itself, one of the other customer's and one of its own.
	first := slices.Index(r.terminals, t)
	for i := range 3 {
		topic := "topic:" + r.terminals[(first+i)%len(r.terminals)].name + "/state"
		var want error
		if i > 0 {
			want = agent.ErrForbidden
		}
		_, readErr := a.Subscribe(r.Ctx, topic, agent.SubscribeOptions{Handler: testbed.Echo})
		sendErr := r.TrySend(a, topic, agent.Text("open"))
		if err := errors.Join(expect("reading "+topic, readErr, want), expect("sending to "+topic, sendErr, want)); err != nil {
			return err
		}
	}
	return nil
}

// checkFleet checks that a customer's viewer sees exactly the customer's names with their labels, and the enrolled ones online.
func (r *rollout) checkFleet(c *customer) {
	viewer := r.ConnectToken(c.viewer)
	var fleet []*wire.Terminal
	rig.Eventually(r, "the terminals of "+c.name+" are online", func() bool {
		fleet = nil
		online := 0
		for t, err := range viewer.Fleet(r.Ctx) {
			r.Check(err)
			fleet = append(fleet, t)
			if t.Link != "" && t.Session != nil {
				online++
			}
		}
		return online >= r.limit
	})
	want := r.terminalsOf(c)
	if len(fleet) != len(want) {
		r.Fatalf("%s sees %d names, want %d", c.name, len(fleet), len(want))
	}
	for i, t := range want {
		got := fleet[i]
		if got.Name != t.name || !got.Registered || !maps.Equal(got.Labels, t.labels()) || got.Online != (len(t.enrolled) > 0) {
			r.Fatalf("%s has enrolled %d times, and its viewer sees %v", t.name, len(t.enrolled), got)
		}
	}
}
