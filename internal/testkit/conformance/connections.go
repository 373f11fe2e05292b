package conformance

import (
	"sync"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// connectionCases are about the life of a connection.
var connectionCases = []testCase{
	{name: "presence follows the connection", run: presenceFollowsTheConnection},
	{name: "a newer connection displaces an older", needs: Takeover, run: newerConnectionWins},
	{name: "shutdown closes the connection", run: shutdownClosesTheConnection},
}

// expectClosed waits for the gateway to close a connection. If the protocol gives reasons, the
// reason must contain the text, and match want unless that is nil.
func (f *fixture) expectClosed(client Client, want error, text string) {
	f.Helper()
	reason := client.AwaitClose()
	if !f.frontEnd.Can.has(CloseReasons) {
		return
	}
	f.ExpectErrorText(reason, text)
	if want != nil {
		f.ExpectError(reason, want)
	}
}

// watchPresence returns a function that checks the client's next presence event. Events are numbered without gaps.
func (f *fixture) watchPresence() (expect func(online bool)) {
	events := f.Subscribe(f.Admin, name.Presence, agent.SubscribeOptions{Selector: "terminal = '" + f.frontEnd.Name + "'"})
	var sequence int64
	return func(online bool) {
		f.Helper()
		sequence++
		if m := f.Receive(events); m.Properties["online"] != online || m.Properties["sequence"] != sequence {
			f.Fatalf("presence event %d is %s, want online = %v", sequence, m.Body, online)
		}
	}
}

func presenceFollowsTheConnection(f *fixture) {
	expectPresence := f.watchPresence()
	client := f.connect(f.login())
	expectPresence(true)
	f.AwaitWho(f.frontEnd.Name, "is online", func(who *wire.Terminal) bool { return who.Online && who.Link != "" })
	client.Close()
	expectPresence(false)
	f.AwaitWho(f.frontEnd.Name, "is offline", func(who *wire.Terminal) bool { return !who.Online && who.Left != "" })
}

func newerConnectionWins(f *fixture) {
	expectPresence := f.watchPresence()
	older := f.connect(f.login())
	expectPresence(true)
	newer := f.connect(f.login())
	f.expectClosed(older, agent.ErrReplaced, "")
	f.askAndConfirm(f.inbox(newer)) // The older connection's end has not erased the route.
	newer.Close()
	expectPresence(false) // The name was never offline in between.
}

func shutdownClosesTheConnection(f *fixture) {
	client := f.connect(f.login())
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(f.Stop) // The gateway may wait for the client to read its last frame.
	f.expectClosed(client, nil, "shutting down")
}
