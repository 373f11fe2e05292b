package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/pkg/agent"
)

// An acknowledgeRequest is the JSON body of the route acknowledge.
type acknowledgeRequest struct {
	Name string `json:"name"`
	SOS  string `json:"sos"`
}

// acknowledge closes a tracker's SOS. If the caller gives the time of the one that it has seen, a later one stays open.
func acknowledge(r *apiRequest, body *acknowledgeRequest) (any, error) {
	seen, err := parseMoment("sos", body.SOS)
	if err := cmp.Or(checkName("name", body.Name), err); err != nil {
		return nil, err
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}
	return object{}, a.AcknowledgeSOS(r.Context(), body.Name, seen)
}

// Refusals returns the devices that the gateways have refused, the latest first. It needs an admin's Agent.
func Refusals(ctx context.Context, a *agent.Agent) ([]tracker.Refusal, error) {
	reply, err := a.Request(ctx, tracker.ServiceName, &agent.Message{Type: "refused"})
	if err != nil {
		return nil, err
	}
	var refusals []tracker.Refusal
	if err := json.Unmarshal(reply.Body, &refusals); err != nil {
		return nil, err
	}
	for i, refusal := range refusals {
		refusals[i].Last = refusal.Last.UTC().Truncate(time.Second)
	}
	return refusals, nil
}

// A refusalView is a refused device, with what the console needs to allow it.
type refusalView struct {
	tracker.Refusal
	Name       string `json:"name,omitempty"` // absent if the device gave no id that a name can hold
	Registered bool   `json:"registered"`
}

// listRefused returns the latest refused devices that match the parameter search.
func listRefused(r *apiRequest) (any, error) {
	limit, limitErr := r.limit()
	a, err := r.agent()
	if err := cmp.Or(limitErr, err); err != nil {
		return nil, err
	}
	refusals, err := Refusals(r.Context(), a)
	if err != nil {
		return nil, err
	}
	search := strings.ToLower(strings.TrimSpace(r.param("search")))
	refusals = slices.DeleteFunc(refusals, func(refusal tracker.Refusal) bool {
		return !strings.Contains(strings.ToLower(refusal.Protocol+"/"+refusal.ID+" "+refusal.Address.String()), search)
	})
	views := make([]refusalView, min(len(refusals), limit))
	for i := range views {
		views[i], err = newRefusalView(r.Context(), a, refusals[i])
		if err != nil {
			return nil, err
		}
	}
	return object{"refused": views, "matching": len(refusals)}, nil
}

func newRefusalView(ctx context.Context, a *agent.Agent, refusal tracker.Refusal) (refusalView, error) {
	view := refusalView{Refusal: refusal}
	terminalName := refusal.Protocol + "/" + refusal.ID
	hasName := refusal.ID != "" && name.Check(terminalName) == nil
	if !hasName {
		return view, nil
	}
	view.Name = terminalName
	terminal, err := a.Who(ctx, terminalName)
	if errors.Is(err, agent.ErrNobody) {
		return view, nil
	}
	view.Registered = terminal.GetRegistered()
	return view, err
}
