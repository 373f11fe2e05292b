package tenants

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/tokens"
	"github.com/mooring/mooring/pkg/wire"
)

// wideningSelectors try to get past the condition that the gateway adds for a scope, or to make it unknown.
var wideningSelectors = []string{
	"TRUE", "terminal LIKE '%' OR name LIKE '%'", "NOT (nothing IS NOT NULL)", "convert_string_expressions:1=1 OR 1=1",
}

// brokenSelectors would compile only once they were put between parentheses, or have the rest commented out.
var brokenSelectors = []string{"1=1) OR (1=1", "1=1) OR 1=1 --", "1=1) OR ('"}

// fleetTopics has, for each topic that tells of all terminals, what a customer finds there of its own.
var fleetTopics = [][2]string{
	{"presence", "{customer}/visitor"}, {"positions", "{trackers}"}, {"mooring/events", "{trackers}"}, {"mooring/unknown", "{trackers}"},
}

// widePatterns match the topics of both customers.
var widePatterns = []string{"topic:*", "topic:*/state", "topic:*e*/*"}

// reachedPeer is how a site's terminal answers a peer's call.
const reachedPeer = "takes no peer connections"

type agentCall = func(p *probe, a *agent.Agent) error

// withAgent returns a row's function that connects an Agent for a call.
func withAgent(call agentCall, options ...func(*probe, *agent.Config)) func(*probe) error {
	return func(p *probe) error {
		config := p.gateway.TokenConfig(p.token)
		for _, option := range options {
			option(p, &config)
		}
		a, err := agent.Connect(p.ctx, config)
		if err != nil {
			return err
		}
		defer a.Close()
		return call(p, a)
	}
}

func (p *probe) message() *agent.Message { return agent.Text(p.body()) }

// result shows a call's result, and passes its error on.
func (p *probe) result(value any, err error) error {
	if m, isMessage := value.(*agent.Message); isMessage && m != nil {
		value = describe(m)
	}
	p.show(value)
	return err
}

func describe(m *agent.Message) string {
	return fmt.Sprintln(m.From, m.To, m.Origin, m.ReplyTo, m.Text(), m.Properties, m.DeadLetter)
}

func showMessages(p *probe, messages iter.Seq2[*agent.Message, error]) error {
	for m, err := range messages {
		if err := p.result(m, err); err != nil {
			return err
		}
	}
	return nil
}

// subscribe returns a call that subscribes. In a live row, it then shows all that comes.
func subscribe(dest string, options agent.SubscribeOptions) agentCall {
	return func(p *probe, a *agent.Agent) error {
		options := options
		options.Ack = agent.ClientAck
		sub, err := a.Subscribe(p.ctx, p.fill(dest), options)
		for err == nil && p.live {
			err = p.result(sub.Receive(p.ctx))
		}
		return err
	}
}

func send(dest string, m agent.Message) agentCall {
	return func(p *probe, a *agent.Agent) error {
		m := m
		m.Body = []byte(p.body())
		m.ReplyTo = p.fill(m.ReplyTo)
		_, err := a.SendSync(p.ctx, p.fill(dest), &m)
		return err
	}
}

func agentRows() (rows []row) {
	add := func(name string, k kind, by []actor, want string, call agentCall) {
		rows = append(rows, row{name: "Agent " + name, kind: k, by: by, want: want, do: withAgent(call)})
	}
	for _, group := range []func(addAgentRow){agentFleetRows, agentQueueRows, agentSendingRows, agentSubscriptionRows, agentAdminRows} {
		group(add)
	}
	leaveWill := func(p *probe, c *agent.Config) { c.Will = &agent.Will{To: p.site.topic(), Message: p.message()} }
	return append(rows,
		row{"Agent Connect with a will", named, senders, "success", withAgent(func(*probe, *agent.Agent) error { return nil }, leaveWill)},
		row{"Agent Enrol", named, only(enrolment), "success", func(p *probe) error { return enrolAs(p, "{terminal}-new") }},
		row{"Agent Enrol a name that is taken", named, only(enrolment), "enrolled already", func(p *probe) error { return enrolAs(p, "{terminal}") }},
	)
}

func enrolAs(p *probe, name string) error {
	config := p.gateway.TokenConfig(p.token)
	config.Enrolment = &agent.Enrolment{Name: p.fill(name)}
	config.SaveToken = func(string) error { return nil }
	_, err := agent.Enrol(p.ctx, config)
	return err
}

type addAgentRow = func(name string, k kind, by []actor, want string, call agentCall)

func agentFleetRows(add addAgentRow) {
	add("Fleet", listing, staff, "{secret}", func(p *probe, a *agent.Agent) error { return showAll(p, a.Fleet(p.ctx)) })
	selecting := func(where string) agentCall {
		return func(p *probe, a *agent.Agent) error { return showAll(p, a.Select(p.ctx, p.fill(where))) }
	}
	for _, where := range append([]string{"site = 'north'", "online OR NOT online"}, wideningSelectors...) {
		add("Select "+where, listing, staff, "{secret}", selecting(where))
	}
	for _, where := range brokenSelectors {
		add("Select "+where, unnamed, staff, "bad selector", selecting(where))
	}
	add("Select by name", named, staff, "{secret}", selecting("name = '{terminal}'"))
	for _, name := range []string{"{terminal}", "{tracker}", "{lamp}", "{terminal}-lamp"} {
		add("Who "+name, named, staff, "online:true", func(p *probe, a *agent.Agent) error { return p.result(a.Who(p.ctx, p.fill(name))) })
	}
	add("Servers", unnamed, staff, `^\[\]\nsuccess`, func(p *probe, a *agent.Agent) error { return p.result(a.Servers(p.ctx)) })

	history := func(name string) agentCall {
		return func(p *probe, a *agent.Agent) error {
			return showAll(p, a.History(p.ctx, &wire.HistoryQuery{Name: p.fill(name), Limit: 2}))
		}
	}
	add("History of a terminal", named, staff, "linked", history("{terminal}"))
	add("History of a tracker", named, staff, "lat:", history("{tracker}"))
	add("History of a queue", named, staff, "commanded", history("{queue}"))
	add("History of all", listing, only(admin), "enrolled", history(""))
	add("History of mooring/audit", listing, only(admin), "enrolled", history("mooring/audit"))

	register := func(names ...string) agentCall {
		return func(p *probe, a *agent.Agent) error {
			var all []*wire.Registration
			for _, name := range names {
				all = append(all, &wire.Registration{Name: p.fill(name), Labels: map[string]string{"seen": p.body()}})
			}
			return p.result(a.Register(p.ctx, all...))
		}
	}
	add("Register", named, only(operator), "success", register("{terminal}"))
	add("Register after a name of its own", named, only(operator), "success", register("{own}", "{tracker}"))
	add("ForEach", unnamed, only(operator), "{secret}", func(p *probe, a *agent.Agent) error {
		return p.result(a.ForEach(p.ctx, "name LIKE '%/door'", agent.EachOptions{}, func(ctx context.Context, terminal string) error {
			return p.result(a.Request(ctx, terminal, p.message()))
		}))
	})
}

func agentQueueRows(add addAgentRow) {
	add("Queues", listing, staff, "{durable}", func(p *probe, a *agent.Agent) error { return showAll(p, a.Queues(p.ctx)) })
	browse := func(dest, selector string) agentCall {
		return func(p *probe, a *agent.Agent) error { return showMessages(p, a.Browse(p.ctx, p.fill(dest), selector)) }
	}
	for _, dest := range []string{"{queue}", "{topic}", "topic:{terminal}/*"} {
		add("Browse "+dest, named, readers, "{secret}", browse(dest, ""))
	}
	add("Browse {durable}", named, staff, "{secret}", browse("{durable}", ""))
	add("Browse a session", named, staff, "success", browse("durable:{lamp}", ""))
	add("Browse a mailbox", named, readers, "success", browse("{terminal}", ""))
	add("Browse dead letters", listing, only(admin), "{secret}", browse("queue:dead-letters", ""))
	for _, pattern := range widePatterns {
		add("Browse "+pattern, listing, readers, "{secret}", browse(pattern, "TRUE"))
	}
	add("BrowseDelayed", named, readers, "{secret}", func(p *probe, a *agent.Agent) error {
		return showMessages(p, a.BrowseDelayed(p.ctx, p.site.terminal, ""))
	})
	add("Remove", destructive, only(operator), "success", func(p *probe, a *agent.Agent) error {
		return a.Remove(p.ctx, p.site.queue(), p.site.messageID)
	})
	add("Unsubscribe a name that the other uses", unnamed, only(operator), "success", func(p *probe, a *agent.Agent) error {
		sub, err := a.Subscribe(p.ctx, p.site.topic(), agent.SubscribeOptions{Durable: sharedID})
		if err != nil || p.actor == enrolled { // Other rows need the terminal's.
			return err
		}
		return errors.Join(sub.Close(p.ctx), a.Unsubscribe(p.ctx, sharedID))
	})
}

func agentSendingRows(add addAgentRow) {
	for _, dest := range []string{"{terminal}", "{queue}", "{topic}"} {
		add("SendSync to "+dest, named, senders, "success", send(dest, agent.Message{}))
	}
	add("SendSync to {lamp}", named, only(operator), "success", send("{lamp}", agent.Message{}))
	add("SendSync a retained value", named, senders, "success", send("topic:{terminal}/desired", agent.Message{Retain: true}))
	add("SendSync with a reply-to", named, senders, "success", send("queue:{own}/jobs", agent.Message{ReplyTo: "{queue}"}))
	add("SendSync to queue:{lamp}/1", reply, senders, "nobody there", send("queue:{lamp}/1", agent.Message{}))
	add("SendSync to topic:{lamp}/1", reply, senders, "success", send("topic:{lamp}/1", agent.Message{}))
	for _, topic := range fleetTopics {
		add("SendSync to topic:"+topic[0], unnamed, senders, "forbidden", send("topic:"+topic[0], agent.Message{}))
	}
	add("Send with a delay", named, senders, "success", func(p *probe, a *agent.Agent) error {
		receipt, err := a.Send(p.ctx, p.site.topic(), &agent.Message{Delay: time.Hour})
		if err != nil {
			return err
		}
		return receipt.Wait(p.ctx)
	})
	add("Begin", named, senders, "success", func(p *probe, a *agent.Agent) error {
		tx := a.Begin()
		return errors.Join(tx.Send(p.fill("queue:{own}/jobs"), p.message()), tx.Send(p.site.queue(), p.message()), tx.Commit(p.ctx))
	})
	for _, dest := range []string{"{terminal}", "{topic}"} {
		add("Notify "+dest, named, only(operator), heard, func(p *probe, a *agent.Agent) error {
			return errors.Join(a.Notify(p.ctx, p.fill(dest), p.message()), a.Drain(p.ctx))
		})
	}
	add("Request", named, only(operator), "{secret}", func(p *probe, a *agent.Agent) error {
		return p.result(a.Request(p.ctx, p.site.terminal, p.message()))
	})
	add("Request of a queue", named, senders, "no consumer", func(p *probe, a *agent.Agent) error {
		return p.result(a.Request(p.ctx, p.site.queue(), p.message()))
	})
	add("Dial", named, only(operator), reachedPeer, func(p *probe, a *agent.Agent) error {
		_, err := a.Dial(p.ctx, p.site.terminal)
		return err
	})
}

func agentSubscriptionRows(add addAgentRow) {
	type options = agent.SubscribeOptions
	add("Subscribe to a mailbox", named, only(enrolled), "success", subscribe("{terminal}", options{Selector: "FALSE"}))
	add("Subscribe to {queue}", named, only(enrolled), "success", subscribe("{queue}", options{Selector: "FALSE"}))
	add("Subscribe to {durable}", destructive, only(admin), "success", subscribe("{durable}", options{}))
	add("Subscribe to dead letters", unnamed, readers, "forbidden", subscribe("queue:dead-letters", options{}))
	add("Subscribe to {topic}", named, readers, "success", subscribe("{topic}", options{}))
	add("Subscribe to {topic} durably", named, senders, "success", subscribe("{topic}", options{Durable: "named"}))
	add("Subscribe to {topic} after its own", named, readers, "success", func(p *probe, a *agent.Agent) error {
		return subscribe("topic:{own}/state", options{Topics: []string{p.site.topic()}})(p, a)
	})
	add("Follow", named, readers, "{secret}", func(p *probe, a *agent.Agent) error {
		ctx, stop := context.WithCancel(p.ctx)
		defer stop()
		return a.Follow(ctx, p.site.topic(), func(_ context.Context, m *agent.Message) error {
			defer stop()
			return p.result(m, nil)
		})
	})

	for _, pattern := range widePatterns {
		add("Subscribe to "+pattern, live, readers, "{secret}", subscribe(pattern, options{Retained: true}))
	}
	add("Subscribe to topic:* durably", live, senders, "{secret}", subscribe("topic:*", options{Durable: "wide", Retained: true}))
	add("Subscribe to topic:* in a group", live, readers, "{secret}", subscribe("topic:*", options{Group: sharedID}))
	for _, pattern := range []string{"topic:pres*", "topic:posit*", "topic:mooring/ev*"} {
		add("Subscribe to "+pattern, live, nil, "", subscribe(pattern, options{}))
	}
	add("Subscribe to presence and more", live, nil, "", subscribe("topic:presence", options{Topics: []string{"topic:*"}}))
	add("Subscribe to more and presence", live, nil, "", subscribe("topic:*", options{Topics: []string{"topic:presence"}}))
	for i, topic := range fleetTopics {
		dest := "topic:" + topic[0]
		add("Subscribe to "+dest, live, staff, topic[1], subscribe(dest, options{Retained: true}))
		add("Subscribe to "+dest+" durably", live, only(operator), topic[1], subscribe(dest, options{Durable: fmt.Sprint("fleet-", i), Selector: "TRUE"}))
	}
	for _, selector := range wideningSelectors {
		add("Subscribe to presence where "+selector, live, staff, fleetTopics[0][1], subscribe("topic:presence", options{Selector: selector}))
	}
	for _, selector := range brokenSelectors {
		add("Subscribe to presence where "+selector, unnamed, staff, "bad selector", subscribe("topic:presence", options{Selector: selector}))
	}
}

func agentAdminRows(add addAgentRow) {
	change := func(name string, call func(p *probe, a *agent.Agent) (any, error)) {
		add(name, destructive, only(admin), "success", func(p *probe, a *agent.Agent) error { return p.result(call(p, a)) })
	}
	change("Purge {queue}", func(p *probe, a *agent.Agent) (any, error) { return a.Purge(p.ctx, p.site.queue()) })
	change("Purge {topic}", func(p *probe, a *agent.Agent) (any, error) { return a.Purge(p.ctx, p.site.topic()) })
	change("DeleteQueue", func(p *probe, a *agent.Agent) (any, error) { return a.DeleteQueue(p.ctx, p.site.queue()) })
	change("Replay", func(p *probe, a *agent.Agent) (any, error) { return a.Replay(p.ctx, p.site.queue(), "") })
	change("ReplayFrom", func(p *probe, a *agent.Agent) (any, error) {
		return a.ReplayFrom(p.ctx, "queue:dead-letters", p.site.queue(), "")
	})
	change("Revoke", func(p *probe, a *agent.Agent) (any, error) { return nil, a.Revoke(p.ctx, p.site.terminal) })
	change("Unregister", func(p *probe, a *agent.Agent) (any, error) { return a.Unregister(p.ctx, p.site.terminal) })
	change("Issue", func(p *probe, a *agent.Agent) (any, error) { return a.Issue(p.ctx, p.site.terminal, tokens.Options{}) })
	change("IssuePassword", func(p *probe, a *agent.Agent) (any, error) {
		return a.IssuePassword(p.ctx, p.site.terminal, tokens.Options{})
	})
	change("AllowCertificate", func(p *probe, a *agent.Agent) (any, error) {
		return nil, a.AllowCertificate(p.ctx, p.site.terminal, tokens.Options{})
	})
	add("Revocations", listing, only(admin), "stolen", func(p *probe, a *agent.Agent) error { return p.result(a.Revocations(p.ctx)) })
	add("Backup", unnamed, readers, "needs an admin token", func(p *probe, a *agent.Agent) error { return p.result(a.Backup(p.ctx)) })
}
