package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	maxImportBytes = sheet.MaxBytes
	csvType        = "text/csv; charset=utf-8"
)

// A registerRequest is the JSON body of the route register.
type registerRequest struct {
	Name   string            `json:"name"`
	Names  []string          `json:"names"`
	Labels map[string]string `json:"labels"`
}

// register registers one name or several, and makes the same changes to the labels of each.
func register(r *apiRequest, body *registerRequest) (any, error) {
	names := body.Names
	switch {
	case (body.Name == "") == (len(names) == 0):
		return nil, invalid("give either name or names")
	case body.Name != "":
		names = []string{body.Name}
	}
	a, err := r.agent()
	if err := cmp.Or(checkNames(names), err); err != nil {
		return nil, err
	}
	// Each name repeats the labels, so a small body could otherwise become a huge change.
	size := 0
	for key, value := range body.Labels {
		size += len(names) * (len(key) + len(value))
	}
	if size > maxImportBytes {
		return nil, fmt.Errorf("%w: the labels of all the names take %d bytes, limit %d; give fewer at a time", agent.ErrTooLarge, size, maxImportBytes)
	}
	registrations := make([]*wire.Registration, len(names))
	for i, terminal := range names {
		registrations[i] = &wire.Registration{Name: terminal, Labels: body.Labels}
	}
	created, err := a.Register(r.Context(), registrations...)
	return object{"count": len(names), "created": created}, err
}

// unregister removes a terminal from the fleet.
func unregister(r *apiRequest, body *nameRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkName("name", body.Name), err); err != nil {
		return nil, err
	}
	messages, err := a.Unregister(r.Context(), body.Name)
	return object{"messages": messages}, err
}

// importFleet registers the names and labels of the CSV file that is the request's body: all of them, or none.
func importFleet(r *apiRequest) (any, error) {
	if err := r.refuseViewer(); err != nil {
		return nil, err
	}
	registrations, lines, err := sheet.Read(http.MaxBytesReader(nil, r.Body, maxImportBytes))
	if err != nil {
		return nil, cmp.Or(explainTooLarge(err), invalid("%v", err))
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}
	created, err := a.Register(r.Context(), registrations...)
	if refused, ok := errors.AsType[*agent.RegistrationError](err); ok {
		return nil, fmt.Errorf("line %d: %w", lines[refused.Index], err)
	}
	return object{"count": len(registrations), "created": created}, err
}

// exportFleet sends the terminals that match the request's filter as a CSV file.
func exportFleet(r *apiRequest) (any, error) {
	filter, err := r.fleetFilter()
	if err != nil {
		return nil, err
	}
	query := new(wire.WhoQuery)
	if proto.Size(filter) > 0 { // with a filter, the gateway counts all matches for each page
		filter.Limit = maxPageSize
		query.Filter = filter
	}
	// All are read first, because the header names every label.
	var terminals []*wire.Terminal
	listed := make(map[string]bool) // a terminal comes twice if what it is sorted by changes between pages
	for more := true; more; {
		var page wire.WhoPage
		if err := r.callGateway("who", query, &page); err != nil {
			return nil, err
		}
		for _, t := range page.Terminals {
			if !listed[t.Name] {
				listed[t.Name] = true
				terminals = append(terminals, t)
			}
		}
		query.After = nextPage(&page)
		more = page.More
	}
	r.response.beginFile(csvType, "fleet.csv")
	return nil, sheet.Write(&r.response, terminals)
}
