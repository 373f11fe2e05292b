//go:build linux

package faults

import (
	"fmt"
	"strings"
	"sync"
)

// The limits are scaled down so that a few clients reach each in a second or two, while
// the ordinary load stays below them unless there is a fault.
const (
	// largeBody is about the most that a message may carry.
	largeBody = 1_000_000
	// totalBytes leaves space for the ordinary load when no further large message fits. With
	// none left, presence events would be dropped, which the checker counts as a loss.
	totalBytes = 10*largeBody + largeBody*3/4

	queueBytes          = 5 << 19 // 2.5 MiB
	maxLinks            = 64
	maxQueues           = 64
	unacknowledgedQuota = 1000
	// lossyBacklog is how many messages each subscription to a topic named lossy keeps.
	lossyBacklog = 300

	stompPort = "61613"
)

// scaledLimits are the gateways' flags for those limits.
var scaledLimits = []string{
	"--gateway.total-pending=2MiB",
	"--gateway.link-backlog=1MiB",
	"--gateway.total-backlog=4MiB",
	"--gateway.total-buffers=8MiB",
	"--gateway.register-timeout=3s",
	fmt.Sprint("--gateway.max-links=", maxLinks),
	"--stomp.listen=" + stompPort,
	"--stomp.tls=false",
	"--stomp.stall=3s",
	fmt.Sprint("--queues.max-bytes=", queueBytes),
	fmt.Sprint("--queues.total-bytes=", totalBytes),
	fmt.Sprint("--queues.max-queues=", maxQueues),
	"--queues.quota.queues=12",
	"--queues.quota.subscriptions=8",
	fmt.Sprint("--queues.quota.unacknowledged=", unacknowledgedQuota),
	fmt.Sprintf(`--queues.declare=[
		{name: "topic:lossy.*", drop-oldest: true, max-messages: %d},
		{name: "durable:archive.*", max-bytes: 1GiB},
		{name: "queue:short.*", max-messages: 5},
		{name: "queue:poison.*", tries: 1}]`, lossyBacklog),
}

// A branch is one way in which a gateway refuses or sheds work.
type branch string

// These branches show in a metric or in what a consumer receives.
const (
	linkRefused          branch = "a connection is refused at gateway.max-links"
	registrationTimedOut branch = "a connection is closed at gateway.register-timeout"
	topicDropped         branch = "a topic message is dropped at gateway.link-backlog"
	notificationDropped  branch = "a notification is dropped at gateway.total-backlog"
	trunkTopicDropped    branch = "a topic message is dropped at a full trunk"
	trunkRequestRefused  branch = "a request is refused at a full trunk"
	trunkNotifyDropped   branch = "a notification is dropped at a full trunk"
	gapRefused           branch = "a send is refused because an earlier one was"
	deliveriesWithheld   branch = "deliveries stop at queues.quota.unacknowledged"
	oldestDropped        branch = "a full subscription drops its oldest message"
	oldestDroppedEarly   branch = "a subscription drops its oldest message to leave the totals to others"
	deadLettered         branch = "a message runs out of tries"
	expired              branch = "a message expires"
	requestRefused       branch = "a request is refused at gateway.link-backlog"
)

// These branches show in an error, or in the reason why a connection was closed.
const (
	pendingRefused      branch = "a send is refused at gateway.total-pending"
	noNATSRefused       branch = "a send is refused for want of NATS"
	storageRefused      branch = "a send is refused at cluster.storage"
	queueBytesRefused   branch = "a send is refused at queues.max-bytes"
	queueLengthRefused  branch = "a send is refused at a queue's max-messages"
	totalRefused        branch = "a send is refused at queues.total-bytes"
	shareRefused        branch = "a send is refused at one owner's share of the totals"
	queueRefused        branch = "a queue is refused at queues.max-queues"
	queueQuotaRefused   branch = "a queue is refused at queues.quota.queues"
	durableQuotaRefused branch = "a subscription is refused at queues.quota.subscriptions"
	trunkReplyDropped   branch = "a reply is dropped at a full trunk"
	backlogClosed       branch = "a link is closed at four times gateway.link-backlog"
	buffersClosed       branch = "a link is closed at gateway.total-buffers"
	stalledAgentClosed  branch = "an Agent that takes no data is closed"
	silentAgentClosed   branch = "an Agent that sends nothing is closed"
	stalledSTOMPClosed  branch = "a STOMP client is closed at stomp.stall"
)

// branches lists all that the run must reach, each with the words by which an error tells of it, if any.
var branches = map[branch]string{
	linkRefused: "", registrationTimedOut: "", topicDropped: "", notificationDropped: "", requestRefused: "",
	trunkTopicDropped: "", trunkRequestRefused: "", trunkNotifyDropped: "",
	gapRefused: "", deliveriesWithheld: "", oldestDropped: "", oldestDroppedEarly: "", deadLettered: "", expired: "",

	pendingRefused:      "raise gateway.total-pending",
	noNATSRefused:       "nothing can be stored now",
	storageRefused:      "raise cluster.storage",
	queueBytesRefused:   fmt.Sprintf("and %d; consume some, or raise queues.max-messages", queueBytes),
	queueLengthRefused:  "may hold 5 and",
	totalRefused:        "all queues together hold",
	shareRefused:        "the durable subscriptions of",
	queueRefused:        "raise queues.max-queues",
	queueQuotaRefused:   "raise queues.quota.queues",
	durableQuotaRefused: "raise queues.quota.subscriptions",
	trunkReplyDropped:   "the reply was dropped",
	backlogClosed:       "raise gateway.link-backlog",
	buffersClosed:       "raise gateway.total-buffers",
	stalledAgentClosed:  "it took no data for",
	silentAgentClosed:   "it sent nothing for",
	stalledSTOMPClosed:  "raise stomp.stall",
}

// coverage records the branches that a run has reached.
type coverage struct {
	mu      sync.Mutex
	reached map[branch]bool
}

func (c *coverage) reach(b branch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reached == nil {
		c.reached = make(map[branch]bool)
	}
	c.reached[b] = true
}

// observe notes the branches that a gateway's error text reveals.
func (c *coverage) observe(text string) {
	for b := range branches {
		if b.toldBy(text) {
			c.reach(b)
		}
	}
}

func (b branch) toldBy(text string) bool {
	return branches[b] != "" && strings.Contains(text, branches[b])
}

// missing returns the branches that have not been reached.
func (c *coverage) missing() (missing []branch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for b := range branches {
		if !c.reached[b] {
			missing = append(missing, b)
		}
	}
	return missing
}
