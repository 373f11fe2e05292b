package agent

import (
	"errors"
	"testing"
)

func TestCallsThatFailWithAnEarlierOneHoldTheirWindowUntilAnswered(t *testing.T) {
	var cs calls
	var last *Receipt
	for id := range uint64(3) {
		last = cs.start(nil, id+1, &call{chain: "queue:q", cost: 100, written: true})
	}
	cs.resolve(1, ErrQueueFull)
	if !errors.Is(last.Wait(t.Context()), ErrQueueFull) || cs.cost != 200 {
		t.Fatalf("after the refusal: %v, and a cost of %d", last.err, cs.cost)
	}
	cs.resolve(2, ErrQueueFull)
	if cs.cost != 100 {
		t.Errorf("after the second answer the cost is %d", cs.cost)
	}
	cs.connectionLost()
	if cs.cost != 0 {
		t.Errorf("after a cut the cost is %d", cs.cost)
	}
}

func TestASendAfterARefusalNamesAnEarlierOneThatIsUnanswered(t *testing.T) {
	var cs calls
	for id := range uint64(2) {
		cs.start(nil, id+1, &call{chain: "queue:q", written: true})
		cs.last["queue:q"] = id + 1
	}
	cs.resolve(2, ErrBusy)
	if previous := cs.last["queue:q"]; previous != 1 {
		t.Errorf("the next send would name %d as its previous", previous)
	}
}
