package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// fleet returns one page of the terminals that match the request's filter.
func (c *Console) fleet(r *apiRequest) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	filter := &wire.WhoFilter{Search: strings.TrimSpace(r.param("search")), Kind: r.param("kind"), Limit: uint32(limit)}
	if _, known := kindNamed(filter.Kind); !known && filter.Kind != "" {
		return nil, invalid("kind: %.40q is not a kind of NAT; docs/nat.md lists them", filter.Kind)
	}
	if given := r.param("online"); given != "" {
		online, err := strconv.ParseBool(given)
		filter.Online = &online
		if err != nil {
			return nil, invalid("online: %.40q is not valid; give true or false", given)
		}
	}
	var page wire.WhoPage
	if err := c.agent.callGateway(r.Context(), "who", &wire.WhoQuery{After: r.param("after"), Filter: filter}, &page); err != nil {
		return nil, err
	}
	terminals := make([]TerminalView, len(page.Terminals))
	for i, t := range page.Terminals {
		terminals[i] = NewTerminalView(t)
	}
	return object{"terminals": terminals, "matching": page.Matching, "more": page.More}, nil
}

// terminal returns one terminal, with an explanation of its NAT and its recent events.
func (c *Console) terminal(r *apiRequest) (any, error) {
	terminalName := r.param("name")
	page := new(wire.WhoPage)
	if err := checkName("name", terminalName); err != nil {
		return nil, err
	}
	if err := c.agent.callGateway(r.Context(), "who", &wire.WhoQuery{Name: terminalName}, page); err != nil {
		return nil, err
	}
	if len(page.Terminals) == 0 {
		return nil, newAPIError(http.StatusNotFound, "nobody", "%s", name.ExplainUnknown(terminalName))
	}
	if page.Terminals[0].Name != terminalName {
		return nil, newAPIError(http.StatusNotFound, "nobody",
			"%q is a shared name; search the fleet for it to see its instances", terminalName)
	}
	t := NewTerminalView(page.Terminals[0])
	result := struct {
		TerminalView
		Verdict string   `json:"verdict,omitempty"`
		Events  []object `json:"events"`
	}{TerminalView: t, Events: []object{}}
	if kind, _ := kindNamed(t.Kind); kind != nat.Unknown {
		result.Verdict = kind.Explain()
	}
	for _, e := range page.Events {
		result.Events = append(result.Events, object{"time": time.UnixMilli(e.Time).UTC(), "type": e.Type, "detail": e.Detail})
	}
	return result, nil
}

func kindNamed(text string) (nat.Kind, bool) {
	for kind := range nat.Kinds {
		if kind.String() == text {
			return kind, true
		}
	}
	return nat.Unknown, false
}

// disconnect closes a terminal's connection to its gateway.
func (c *Console) disconnect(r *apiRequest) (any, error) {
	var body struct {
		Name string `json:"name"`
	}
	if err := r.decode(&body, maxRequestBody); err != nil {
		return nil, err
	}
	if err := checkName("name", body.Name); err != nil {
		return nil, err
	}
	if err := c.agent.callGateway(r.Context(), "disconnect", &wire.WhoQuery{Name: body.Name}, new(wire.WhoPage)); err != nil {
		return nil, err
	}
	c.options.Logger.Info("disconnected a terminal", "name", body.Name, "admin", r.admin)
	return object{}, nil
}
