package conformance

import (
	"strings"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// accessCases are about who gets in, and what they may do.
var accessCases = []testCase{
	{name: "a bad token is refused", needs: Tokens, run: badTokensAreRefused},
	{name: "revocation ends a connection", needs: Tokens, run: revocationEndsAConnection},
	{name: "an unlisted id is refused", needs: AllowList, run: unlistedIDIsRefused},
	{name: "grants limit sending and receiving", needs: Tokens | Queues, run: grantsAreEnforced},
	{name: "a reply-to must be within the grants", needs: Tokens | Topics | Headers, run: replyToIsWithinTheGrants},
}

func badTokensAreRefused(f *fixture) {
	claims := func() *wire.Claims { return &wire.Claims{Name: f.frontEnd.Name} }
	wrongSecret := f.Issue(claims())
	wrongSecret.Secret[0]++
	for cause, text := range map[string]string{
		"malformed":       "guest",
		"secret":          wrongSecret.Text(),
		"another cluster": rig.Must(token.NewKey().Issue(claims(), time.Now())).Text(),
		"expired":         f.loginWith(&wire.Claims{Expires: 1}).Token,
	} {
		login := f.login()
		login.Token = text
		f.expectRefusal(f.tryConnect(login), cause)
	}
	f.connect(f.login())
}

// expectRefusal checks that a login has failed and, if the protocol can tell, that it was for this cause.
func (f *fixture) expectRefusal(err error, cause string) {
	f.Helper()
	if f.frontEnd.Can.has(CloseReasons) {
		f.ExpectErrorText(err, cause)
	} else if err == nil {
		f.Errorf("a login was accepted, want it refused (%s)", cause)
	}
}

func revocationEndsAConnection(f *fixture) {
	stolen := f.login()
	client := f.connect(stolen)
	f.Check(f.Admin.Revoke(f.Ctx, stolen.Name))
	f.expectClosed(client, agent.ErrRefused, "revoked")
	f.expectRefusal(f.tryConnect(stolen), "revoked")

	f.Restart()
	stolen.Address = f.login().Address
	f.expectRefusal(f.tryConnect(stolen), "revoked")
	f.connect(f.login()) // A token that was issued after the revocation is good.
}

func unlistedIDIsRefused(f *fixture) {
	login := f.login()
	login.Name = f.frontEnd.UnlistedName
	f.expectRefusal(f.tryConnect(login), "allow")
	f.AwaitWho(login.Name, "is known as refused", func(who *wire.Terminal) bool {
		return !who.Online && strings.Contains(who.Refusal, "allow")
	})
	f.connect(f.login())
}

func grantsAreEnforced(f *fixture) {
	limited := func() Messenger {
		return f.messenger(f.loginWith(&wire.Claims{Send: []string{"queue:out-*"}, Receive: []string{"queue:in"}}))
	}
	client := limited()
	f.Check(client.Send("queue:out-1", agent.Text("allowed")))
	f.SendText(f.Admin, "queue:in", "allowed")
	f.expect(f.subscribe(client, "queue:in", SubscribeOptions{}), "allowed")

	f.ExpectError(limited().Send("queue:secret", agent.Text("forbidden")), agent.ErrForbidden)
	f.ExpectStored(f.Admin, "queue:secret")
	for _, source := range []string{"queue:out-1", "topic:secret", adminName} {
		_, err := limited().Subscribe(source, SubscribeOptions{})
		f.ExpectError(err, agent.ErrForbidden)
	}
	// Even the default grants do not reach a topic that the servers publish to.
	f.ExpectError(f.messenger(f.login()).Send(name.Positions, agent.Text("forged")), agent.ErrForbidden)
}

// Whoever answers a message writes to its reply-to with its own grants, which must not extend the sender's reach.
func replyToIsWithinTheGrants(f *fixture) {
	client := f.messenger(f.loginWith(&wire.Claims{Send: []string{"queue:jobs"}, Receive: []string{"queue:mine"}}))
	send := func(replyTo string) error {
		return client.Send("queue:jobs", &agent.Message{Body: []byte(replyTo), ReplyTo: replyTo})
	}
	allowed := []string{"queue:jobs", "queue:mine", f.frontEnd.Name}
	for _, replyTo := range allowed {
		f.Check(send(replyTo))
	}
	f.ExpectError(send("queue:billing"), agent.ErrForbidden)
	f.ExpectStored(f.Admin, "queue:jobs", allowed...)
}
