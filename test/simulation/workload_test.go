package simulation

import "github.com/mooring/mooring/pkg/agent"

// The destinations. Their names are chosen to spread them over the partitions.
const (
	mailbox       = "consumer-0"
	sharedQueue   = "queue:shared"   // has two consumers that compete
	selectedQueue = "queue:selected" // has a consumer for each parity
	newsTopic     = "topic:news"     // has three durable subscriptions and a live one
	jobsQueue     = "queue:jobs"     // whose workers pass each message on to the next two, in transactions
	leftQueue     = "queue:left"
	rightQueue    = "queue:right"
	// carTopics stands for a topic for each sender, whose messages form a group and are retained. A durable
	// subscription and a live one take the pattern.
	carTopics = "topic:cars/*"
)

// flows are the destinations that every sender sends to.
var flows = []string{mailbox, sharedQueue, selectedQueue, newsTopic, jobsQueue, carTopics}

// placesOf returns the places where the nth message of a flow must arrive.
func placesOf(flow string, n int) []string {
	odd := n%2 == 1
	switch {
	case flow == selectedQueue && odd:
		return []string{"selected-odd"}
	case flow == selectedQueue:
		return []string{"selected-even"}
	case flow == newsTopic && odd:
		return []string{"news-0", "news-1", "news-odd"}
	case flow == newsTopic:
		return []string{"news-0", "news-1"}
	case flow == jobsQueue:
		return []string{leftQueue, rightQueue}
	}
	return []string{flow}
}

// consumerRoles are those of consumer-0, consumer-1 and so on.
var consumerRoles = []role{
	{hasMailbox: true, start: func(p *clientProcess) {
		p.consume(newsTopic, "news-0", agent.SubscribeOptions{Durable: "all"})
		p.consume(selectedQueue, "selected-even", agent.SubscribeOptions{Selector: "parity = 0"})
	}},
	{start: func(p *clientProcess) {
		p.consume(newsTopic, "news-odd", agent.SubscribeOptions{Durable: "odd", Selector: "parity = 1"})
		p.consume(selectedQueue, "selected-odd", agent.SubscribeOptions{Selector: "parity > 0", Ack: agent.DupsOK})
		p.consume(leftQueue, leftQueue, agent.SubscribeOptions{Ack: agent.ClientAck})
		p.consume(carTopics, carTopics, agent.SubscribeOptions{Durable: "cars"})
	}},
	{competes: true, start: func(p *clientProcess) {
		p.consume(sharedQueue, sharedQueue, agent.SubscribeOptions{Prefetch: 4})
		p.consume(newsTopic, "news-1", agent.SubscribeOptions{Durable: "all", Ack: agent.ClientAck})
	}},
	{competes: true, start: func(p *clientProcess) {
		p.consume(sharedQueue, sharedQueue, agent.SubscribeOptions{})
		p.consume(rightQueue, rightQueue, agent.SubscribeOptions{Prefetch: 8})
		p.listen(newsTopic, "news-live")
		p.watch(carTopics, "cars-live")
	}},
}

var (
	senderRole = role{start: (*clientProcess).startSending}
	workerRole = role{start: (*clientProcess).startWorking}
	greedyRole = role{competes: true, start: (*clientProcess).startHoarding}
)
