package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/app/view"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/edge/nat"
	"github.com/mooring/mooring/pkg/wire"
)

func (c *Console) fleet(r *call) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	filter := &wire.WhoFilter{Search: strings.TrimSpace(r.param("search")), Kind: r.param("kind"), Limit: uint32(limit)}
	if _, known := kindNamed(filter.Kind); !known && filter.Kind != "" {
		return nil, invalid("kind: %.40q is no kind of NAT; docs/nat.md lists them", filter.Kind)
	}
	if given := r.param("online"); given != "" {
		online, err := strconv.ParseBool(given)
		filter.Online = &online
		if err != nil {
			return nil, invalid("online: %.40q will not do; give true or false", given)
		}
	}
	var page wire.WhoPage
	if err := c.line.ask(r.Context(), "who", &wire.WhoQuery{After: r.param("after"), Filter: filter}, &page); err != nil {
		return nil, err
	}
	terminals := make([]view.Terminal, len(page.Terminals))
	for i, t := range page.Terminals {
		terminals[i] = view.NewTerminal(t)
	}
	return object{"terminals": terminals, "matching": page.Matching, "more": page.More}, nil
}

func (c *Console) terminal(r *call) (any, error) {
	who, page := r.param("name"), new(wire.WhoPage)
	if err := checkName("name", who); err != nil {
		return nil, err
	}
	if err := c.line.ask(r.Context(), "who", &wire.WhoQuery{Name: who}, page); err != nil {
		return nil, err
	}
	if len(page.Terminals) == 0 {
		return nil, refuse(http.StatusNotFound, "nobody", "%s", name.WhyUnknown(who))
	}
	if page.Terminals[0].Name != who {
		return nil, refuse(http.StatusNotFound, "nobody", "%q is a shared name; search the fleet for it to see its instances", who)
	}
	t := view.NewTerminal(page.Terminals[0])
	result := struct {
		view.Terminal
		Verdict string   `json:"verdict,omitempty"`
		Events  []object `json:"events"`
	}{Terminal: t, Events: []object{}}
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

func (c *Console) disconnect(r *call) (any, error) {
	var order struct {
		Name string `json:"name"`
	}
	if err := r.decode(&order, maxOrder); err != nil {
		return nil, err
	}
	if err := checkName("name", order.Name); err != nil {
		return nil, err
	}
	if err := c.line.ask(r.Context(), "disconnect", &wire.WhoQuery{Name: order.Name}, new(wire.WhoPage)); err != nil {
		return nil, err
	}
	c.log.Info("disconnected a terminal", "name", order.Name, "admin", r.admin)
	return object{}, nil
}
