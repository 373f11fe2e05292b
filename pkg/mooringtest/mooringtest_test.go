package mooringtest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/mooringtest"
	"github.com/mooring/mooring/pkg/tokens"
)

func TestAgentsOutliveARestartAndGrantsApply(t *testing.T) {
	s := mooringtest.Start(t)
	mail := make(chan string, 1)
	s.Connect("door", agent.Config{Handlers: map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) {
		mail <- m.Text()
		return nil, nil
	}}})
	backend := s.Connect("", agent.Config{Token: s.Token("backend", tokens.Options{Send: []string{"door"}})})
	if _, err := backend.SendSync(t.Context(), "queue:q", nil); !errors.Is(err, agent.ErrForbidden) {
		t.Errorf("a send outside the grants gives %v", err)
	}

	s.Stop()
	receipt, err := backend.Send(t.Context(), "door", agent.Text("open"))
	if err != nil {
		t.Fatal(err)
	}
	s.Restart()
	if err := receipt.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := <-mail; got != "open" {
		t.Errorf("the door got %q", got)
	}
}

func TestAnAgentStartsWhileTheServerIsDown(t *testing.T) {
	s := mooringtest.Start(t)
	s.Stop()
	meter, err := agent.Start(s.Config("meter", agent.Config{Outbox: &agent.Outbox{}}))
	if err != nil {
		t.Fatal(err)
	}
	defer meter.Close()
	if _, err := meter.Send(t.Context(), "queue:readings", agent.Text("42")); err != nil {
		t.Fatal(err)
	}
	s.Restart()
	sub, err := s.Connect("billing", agent.Config{}).Subscribe(t.Context(), "queue:readings", agent.SubscribeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if m, err := sub.Receive(t.Context()); err != nil || m.Text() != "42" {
		t.Errorf("it received %v, %v", m, err)
	}
}
