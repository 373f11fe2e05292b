package conformance

import (
	"context"
	"errors"
	"strings"

	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// callCases are about messages that are sent to a name.
var callCases = []testCase{
	{name: "the client answers a request", run: clientAnswersARequest},
	{name: "the client gets notifications in order", run: clientIsNotified},
	{name: "a mailbox holds messages across a restart", run: mailboxHoldsMessages},
	{name: "unacknowledged mail comes again", run: unacknowledgedMailComesAgain},
	{name: "the client asks a Go Agent", needs: Calls, run: clientAsksAnAgent},
	{name: "the client notifies a Go Agent", needs: Calls, run: clientNotifiesAnAgent},
}

// askAndConfirm has the Admin make a request, which the client answers from its inbox.
func (f *fixture) askAndConfirm(inbox Source) {
	f.Helper()
	wait := f.StartRequest(f.Admin, f.frontEnd.Name, f.command("question"))
	if f.frontEnd.NoReplies {
		_, err := wait()
		f.ExpectError(err, agent.ErrHandler)
		return
	}
	f.Check(f.expect(inbox, "question").Confirm())
	reply, err := wait()
	f.Check(err)
	if !strings.EqualFold(reply.Text(), "ok") || reply.From != f.frontEnd.Name {
		f.Errorf("the reply is %+v", reply)
	}
}

func clientAnswersARequest(f *fixture) {
	_, err := f.Admin.Request(f.Ctx, f.frontEnd.Name, f.command("too early"))
	f.ExpectError(err, agent.ErrNobody)

	login := f.login()
	proxy := rig.NewProxy(f, login.Address)
	login.Address = proxy.Addr()
	inbox := f.inbox(f.connect(login))
	f.askAndConfirm(inbox)
	if f.frontEnd.NoReplies {
		return
	}

	wait := f.StartRequest(f.Admin, f.frontEnd.Name, f.command("unanswered"))
	f.expect(inbox, "unanswered")
	proxy.SetDown(true)
	_, err = wait()
	f.ExpectError(err, agent.ErrLeft)
}

func clientIsNotified(f *fixture) {
	inbox := f.inbox(f.connect(f.login()))
	bodies := []string{"1", "2", "3"}
	for _, body := range bodies {
		f.Check(f.Admin.Notify(f.Ctx, f.frontEnd.Name, f.command(body)))
	}
	for _, body := range bodies {
		f.Check(f.expect(inbox, body).Ack()) // A tracker gets its next command only once it has answered.
	}
	f.ExpectStored(f.Admin, f.frontEnd.Name)
}

// createMailbox connects the client once, since a name has a mailbox only from its first connection on.
func (f *fixture) createMailbox() {
	f.Helper()
	f.connect(f.login()).Close()
	f.AwaitWho(f.frontEnd.Name, "is offline", func(who *wire.Terminal) bool { return !who.Online })
}

func mailboxHoldsMessages(f *fixture) {
	f.ExpectError(f.TrySend(f.Admin, f.frontEnd.Name, f.command("too early")), agent.ErrNobody)
	f.createMailbox()
	f.Send(f.Admin, f.frontEnd.Name, f.command("first"))
	f.Restart()
	f.Send(f.Admin, f.frontEnd.Name, f.command("second"))

	inbox := f.inbox(f.connect(f.login()))
	for _, body := range []string{"first", "second"} {
		f.Check(f.expect(inbox, body).Ack())
	}
	f.awaitEmpty(f.frontEnd.Name)
}

func unacknowledgedMailComesAgain(f *fixture) {
	f.createMailbox()
	f.Send(f.Admin, f.frontEnd.Name, f.command("mail"))
	f.expect(f.inbox(f.connect(f.login())), "mail")

	again, err := f.inbox(f.connect(f.login()))()
	f.Check(err)
	if m := again.Message(); m.Text() != "mail" || f.frontEnd.Can.has(Queues) && !m.Redelivered {
		f.Fatalf("the next connection received %+v", m)
	}
	f.Check(again.Ack())
	f.awaitEmpty(f.frontEnd.Name)
}

func clientAsksAnAgent(f *fixture) {
	f.Connect("echo", testbed.Echo)
	f.Connect("faulty", func(context.Context, *agent.Message) (*agent.Message, error) { return nil, errors.New("jammed") })
	client := as[Caller](f, f.connect(f.login()))
	// A request that fails leaves the connection open, in every protocol.
	_, err := client.Request("absent", agent.Text("hello"))
	f.ExpectError(err, agent.ErrNobody)
	_, err = client.Request("faulty", agent.Text("hello"))
	f.ExpectError(err, agent.ErrHandler)
	f.ExpectErrorText(err, "jammed")

	reply, err := client.Request("echo", agent.Text("hello"))
	f.Check(err)
	f.ExpectBody(reply, "hello")
}

func clientNotifiesAnAgent(f *fixture) {
	handler, received := testbed.Collect()
	f.Connect("listener", handler)
	client := as[Caller](f, f.connect(f.login()))
	f.Check(client.Notify("absent", agent.Text("dropped without an error")))
	bodies := []string{"1", "2", "3"}
	for _, body := range bodies {
		f.Check(client.Notify("listener", agent.Text(body)))
	}
	for _, body := range bodies {
		if m := rig.Next(f, received); m.Text() != body || m.From != f.frontEnd.Name {
			f.Fatalf("received %+v, want %q", m, body)
		}
	}
	f.ExpectStored(f.Admin, "listener")
}
