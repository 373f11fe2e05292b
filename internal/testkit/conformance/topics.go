package conformance

import (
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// topicCases are about publishing and subscribing.
var topicCases = []testCase{
	{name: "a topic reaches all present subscribers", needs: Topics, run: topicFansOut},
	{name: "a selector filters a topic", needs: Queues | Selectors, run: selectorFiltersATopic},
	{name: "a durable subscription outlives a restart", needs: Queues | Durables, run: durableOutlivesARestart},
}

func topicFansOut(f *fixture) {
	f.SendText(f.Admin, "topic:t", "too early")
	client := f.messenger(f.login())
	source := f.subscribe(client, "topic:t", SubscribeOptions{})
	other := f.Subscribe(f.Admin, "topic:t", agent.SubscribeOptions{})
	f.SendText(f.Admin, "topic:t", "from the Agent")
	f.Check(client.Send("topic:t", agent.Text("from the client")))
	f.expect(source, "from the Agent", "from the client")
	f.Expect(other, "from the Agent", "from the client")
}

func selectorFiltersATopic(f *fixture) {
	source := f.subscribe(f.messenger(f.login()), "topic:t", SubscribeOptions{Selector: "speed > 80"})
	for _, speed := range []int{50, 90, 80, 100} {
		f.Send(f.Admin, "topic:t", withSpeed(speed))
	}
	f.expect(source, "90", "100")
}

func durableOutlivesARestart(f *fixture) {
	durable := SubscribeOptions{Durable: "archive"}
	client := f.messenger(f.login())
	f.subscribe(client, "topic:t", durable)
	client.Close()
	f.AwaitWho(f.frontEnd.Name, "is offline", func(who *wire.Terminal) bool { return !who.Online })
	f.SendText(f.Admin, "topic:t", "before")
	f.Restart()
	f.SendText(f.Admin, "topic:t", "after")

	source := f.subscribe(f.messenger(f.login()), "topic:t", durable)
	for _, body := range []string{"before", "after"} {
		f.Check(f.expect(source, body).Ack())
	}
	queue := "durable:" + f.frontEnd.Name + ":archive"
	if f.frontEnd.ClientID != "" {
		queue += "@" + f.frontEnd.ClientID
	}
	f.ExpectStored(f.Admin, queue)
}
