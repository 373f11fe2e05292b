package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

// A nameRequest is the JSON body of the routes that act on one name.
type nameRequest struct {
	Name string `json:"name"`
}

// fleetFilter returns the filter and the order that the request's parameters ask for.
func (r *apiRequest) fleetFilter() (*wire.WhoFilter, error) {
	filter := &wire.WhoFilter{
		Search: strings.TrimSpace(r.param("search")), Kind: r.param("kind"), Where: r.param("where"), Sort: r.param("sort"),
	}
	if _, known := kindNamed(filter.Kind); !known && filter.Kind != "" {
		return nil, invalid("kind: %.40q is not a kind of NAT; docs/nat.md lists them", filter.Kind)
	}
	online, onlineErr := r.flag("online")
	if r.param("online") != "" {
		filter.Online = &online
	}
	descending, descendingErr := r.flag("descending")
	if descending {
		filter.Descending = true
		filter.Sort = cmp.Or(filter.Sort, "name")
	}
	return filter, cmp.Or(onlineErr, descendingErr, checkSelector(filter.Where))
}

// nextPage returns the WhoQuery.after that asks for the page after this one, or "" if this is the last.
func nextPage(page *wire.WhoPage) string {
	if !page.More || len(page.Terminals) == 0 {
		return ""
	}
	return cmp.Or(page.After, page.Terminals[len(page.Terminals)-1].Name)
}

// listFleet returns one page of the terminals that match the request's filter.
func listFleet(r *apiRequest) (any, error) {
	limit, limitErr := r.limit()
	filter, filterErr := r.fleetFilter()
	if err := cmp.Or(limitErr, filterErr); err != nil {
		return nil, err
	}
	filter.Limit = uint32(limit)
	var page wire.WhoPage
	if err := r.callGateway("who", &wire.WhoQuery{After: r.param("after"), Filter: filter}, &page); err != nil {
		return nil, err
	}
	terminals := make([]TerminalView, len(page.Terminals))
	for i, t := range page.Terminals {
		terminals[i] = NewTerminalView(t)
	}
	return object{"terminals": terminals, "matching": page.Matching, "more": page.More, "next": nextPage(&page)}, nil
}

// showTerminal returns one terminal, with an explanation of its NAT and its recent events. A device has the map's tiles too.
func (c *Console) showTerminal(r *apiRequest) (any, error) {
	terminalName := r.param("name")
	page := new(wire.WhoPage)
	if err := checkName("name", terminalName); err != nil {
		return nil, err
	}
	if err := r.callGateway("who", &wire.WhoQuery{Name: terminalName}, page); err != nil {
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

		Tiles       string `json:"tiles,omitempty"`
		TilesCredit string `json:"tiles_credit,omitempty"`
	}{TerminalView: t, Events: []object{}}
	if t.Device {
		result.Tiles = c.options.Settings.Tiles
		result.TilesCredit = c.options.Settings.TilesCredit
	}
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
func (c *Console) disconnect(r *apiRequest, body *nameRequest) (any, error) {
	if err := checkName("name", body.Name); err != nil {
		return nil, err
	}
	if err := r.callGateway("disconnect", &wire.WhoQuery{Name: body.Name}, new(wire.WhoPage)); err != nil {
		return nil, err
	}
	c.options.Logger.Info("disconnected a terminal", "name", body.Name, "admin", r.caller.Name)
	return object{}, nil
}
