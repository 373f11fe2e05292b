// Package faults runs a cluster of real programs in network namespaces, breaks it over
// and over under load, and checks what its clients saw against what they are promised.
package faults

import (
	"fmt"
	"slices"
	"time"
)

// An Event is one thing that an Agent or an MQTT client did or saw. A message or a call is known by its Sender, Flow and N.
type Event struct {
	Time   time.Time
	What   What
	Sender string
	Flow   string // the destination that it was sent to
	N      int    // counts up within a Sender's Flow

	// Of Kept: the places where it must arrive. Of Received and Notified: the one where it did.
	Places []string `json:",omitempty"`
	// Of Refused: the sender may be sure that the message was not stored.
	Certain bool `json:",omitempty"`
	// Of Kept: it has become its topic's retained value.
	Retained bool `json:",omitempty"`
	// The rest is of Received and Notified.
	Grouped     bool      `json:",omitempty"` // the Sender's Flow is an ordered group
	Sent        time.Time `json:",omitzero"`
	Consumer    string    `json:",omitempty"`
	Redelivered bool      `json:",omitempty"`
	Passed      bool      `json:",omitempty"` // by a worker, between the members of a shared subscription, or as a reply, so that it has no order to keep
	// Unacknowledged says that the consumer rejected the message or never finished it, so it must come again.
	Unacknowledged bool `json:",omitempty"`
	// QoS is that of a delivery to an MQTT client: 1 or 2.
	QoS byte `json:",omitempty"`
}

// What kind of Event it is.
type What string

// The kinds of Event.
const (
	Called   What = "called"   // a call was made, which Kept, Refused or Answered must end
	Answered What = "answered" // a call other than a send returned, with or without an error
	Kept     What = "kept"     // its receipt resolved to nil
	Refused  What = "refused"  // its receipt resolved to an error
	Received What = "received" // a consumer was handed a persistent message
	Notified What = "notified" // a non-persistent message or a reply came
	Seen     What = "seen"     // a subscriber to retained values was given one, which may be a repeat
	Failed   What = "failed"   // an MQTT client has lost its session, or seen a breach of the protocol; Flow says which
)

// A Violation is a broken promise.
type Violation struct {
	Promise string
	Event   Event
}

// The promises, as Violations name them.
const (
	Lost       = "an acknowledged message was lost"
	Doubled    = "a message came again without a mark"
	Swapped    = "a message came after a later one"
	Split      = "a message reached only some of its places"
	KeptAnyway = "a message arrived that was refused for certain"
	Unanswered = "a call was never answered"
	Overtook   = "a message was handled before an earlier one of its group"
	Stale      = "a subscriber ended on a stale retained value"
	NotOnce    = "a message with QoS 2 came twice"
	BadSession = "an MQTT session failed"
)

func (v Violation) String() string {
	e := v.Event
	return fmt.Sprintf("%s: %s's number %d to %s, at %v %s (%s)", v.Promise, e.Sender, e.N, e.Flow, e.Places, e.Consumer, e.Time.Format("15:04:05.000"))
}

// Check returns the violations in a history that ends with all queues drained. Only
// one Agent's events need be in order. A refused message may have been stored all the
// same, since its refusal may come from a gateway that could not tell, but only whole,
// and not if the refusal is Certain.
func Check(history []Event) []Violation {
	return slices.Concat(
		checkDeliveries(history), checkReceipts(history), checkAnswers(history), checkGroups(history), checkRetained(history), checkMQTT(history),
	)
}

// A messageCopy identifies what one place gets of a message.
type messageCopy struct {
	sender, flow, place string
	n                   int
}

// checkDeliveries finds messages to Agents that were doubled or swapped.
func checkDeliveries(history []Event) (violations []Violation) {
	type lane struct{ sender, flow, place, consumer string }
	unmarked, highest := make(map[messageCopy]bool), make(map[lane]int)
	marked := make(map[messageCopy]map[string]bool) // by consumer
	for _, e := range history {
		if e.What != Received && e.What != Notified || e.QoS != 0 {
			continue
		}
		m, l := messageCopy{e.Sender, e.Flow, e.Places[0], e.N}, lane{e.Sender, e.Flow, e.Places[0], e.Consumer}
		switch last, begun := highest[l]; {
		case e.Redelivered:
			if marked[m] == nil {
				marked[m] = make(map[string]bool)
			}
			marked[m][e.Consumer] = true
			continue
		case unmarked[m] || marked[m][e.Consumer]: // another consumer may be slow to look at its first delivery
			violations = append(violations, Violation{Doubled, e})
		case begun && e.N < last && !e.Passed:
			violations = append(violations, Violation{Swapped, e})
		}
		unmarked[m], highest[l] = true, max(highest[l], e.N)
	}
	return violations
}

// checkMQTT finds failed sessions, and messages to MQTT clients that were doubled or swapped. With QoS 1, a publisher's
// repeat is a new message to the server, and so has no mark. Only the first arrivals have an order then.
func checkMQTT(history []Event) (violations []Violation) {
	type lane struct{ sender, flow, place, consumer string }
	arrived, highest := make(map[messageCopy]bool), make(map[lane]int)
	for _, e := range history {
		if e.What == Failed {
			violations = append(violations, Violation{BadSession, e})
		}
		if e.What != Received || e.QoS == 0 {
			continue
		}
		m, l := messageCopy{e.Sender, e.Flow, e.Places[0], e.N}, lane{e.Sender, e.Flow, e.Places[0], e.Consumer}
		switch {
		case arrived[m] && e.QoS == 2:
			violations = append(violations, Violation{NotOnce, e})
		case !arrived[m] && e.N < highest[l] && !e.Passed:
			violations = append(violations, Violation{Swapped, e})
		}
		arrived[m] = true
		highest[l] = max(highest[l], e.N)
	}
	return violations
}

// checkReceipts finds messages that did not arrive where they should have, or did where they should not.
func checkReceipts(history []Event) (violations []Violation) {
	arrived := make(map[messageCopy]bool)
	for _, e := range history {
		if (e.What == Received || e.What == Notified) && !e.Unacknowledged {
			arrived[messageCopy{e.Sender, e.Flow, e.Places[0], e.N}] = true
		}
	}
	for _, e := range history {
		if e.What != Kept && e.What != Refused {
			continue
		}
		places := len(e.Places)
		e.Places = slices.DeleteFunc(slices.Clone(e.Places), func(place string) bool { return arrived[messageCopy{e.Sender, e.Flow, place, e.N}] })
		switch {
		case e.Certain && len(e.Places) < places:
			violations = append(violations, Violation{KeptAnyway, e})
		case len(e.Places) == 0:
		case e.What == Kept:
			violations = append(violations, Violation{Lost, e})
		case len(e.Places) < places:
			violations = append(violations, Violation{Split, e})
		}
	}
	return violations
}

// checkGroups finds the messages of ordered groups that any consumer finished while an earlier one was unfinished.
func checkGroups(history []Event) (violations []Violation) {
	type lane struct{ sender, flow, place string }
	due := make(map[lane][]int) // the numbers that had receipts, in order
	for _, e := range history {
		for i := 0; e.What == Kept && i < len(e.Places); i++ {
			l := lane{e.Sender, e.Flow, e.Places[i]}
			due[l] = append(due[l], e.N)
		}
	}
	for _, numbers := range due {
		slices.Sort(numbers)
	}
	for _, e := range history {
		if e.What != Received || !e.Grouped || e.Unacknowledged {
			continue
		}
		l := lane{e.Sender, e.Flow, e.Places[0]}
		if len(due[l]) > 0 && due[l][0] < e.N {
			violations = append(violations, Violation{Overtook, e})
		}
		for len(due[l]) > 0 && due[l][0] <= e.N {
			due[l] = due[l][1:]
		}
	}
	return violations
}

// checkRetained finds the subscribers whose last value of a topic is older than one that had a receipt, or that saw none.
func checkRetained(history []Event) (violations []Violation) {
	type topic struct{ sender, flow string }
	latest := make(map[topic]Event)
	lastSeen := make(map[topic]map[string]Event) // by place
	for _, e := range history {
		switch t := (topic{e.Sender, e.Flow}); {
		case e.What == Kept && e.Retained && e.N > latest[t].N:
			latest[t] = e
		case e.What == Seen && lastSeen[t] == nil:
			lastSeen[t] = map[string]Event{e.Places[0]: e}
		case e.What == Seen:
			lastSeen[t][e.Places[0]] = e
		}
	}
	for t, stored := range latest {
		if len(lastSeen[t]) == 0 {
			violations = append(violations, Violation{Stale, stored})
		}
		for _, e := range lastSeen[t] {
			if e.N < stored.N {
				violations = append(violations, Violation{Stale, e})
			}
		}
	}
	return violations
}

// checkAnswers finds calls that got no answer. The arrival of a message does not answer
// its send, because the sender still cannot know that it may forget the message.
func checkAnswers(history []Event) (violations []Violation) {
	type call struct {
		sender, flow string
		n            int
	}
	answered := make(map[call]bool)
	for _, e := range history {
		if e.What == Kept || e.What == Refused || e.What == Answered {
			answered[call{e.Sender, e.Flow, e.N}] = true
		}
	}
	for _, e := range history {
		if e.What == Called && !answered[call{e.Sender, e.Flow, e.N}] {
			violations = append(violations, Violation{Unanswered, e})
		}
	}
	return violations
}
