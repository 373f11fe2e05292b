package console

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// maxFileRecords limits the records of history in one CSV or GPX file.
const maxFileRecords = 100_000

// listHistory returns records of one name's history.
func listHistory(r *apiRequest) (any, error) {
	if err := checkName("name", r.param("name")); err != nil {
		return nil, err
	}
	var kinds []wire.HistoryKind
	for _, given := range strings.FieldsFunc(r.param("kind"), func(c rune) bool { return c == ',' }) {
		kind := wire.HistoryKind(wire.HistoryKind_value["HISTORY_KIND_"+strings.ToUpper(given)])
		if kind == wire.HistoryKind_HISTORY_KIND_UNSPECIFIED {
			return nil, invalid("kind: %.40q is not valid; give presence, position, event or audit, or several with commas", given)
		}
		kinds = append(kinds, kind)
	}
	return readHistory(r, kinds)
}

// listAudit returns records of the audit trail: of all names, unless the request has one.
func listAudit(r *apiRequest) (any, error) {
	return readHistory(r, []wire.HistoryKind{wire.HistoryKind_HISTORY_KIND_AUDIT})
}

// readHistory returns one page of records as JSON, or sends all of them as a file.
func readHistory(r *apiRequest, kinds []wire.HistoryKind) (any, error) {
	limit, limitErr := r.limit()
	since, sinceErr := r.moment("since")
	until, untilErr := r.moment("until")
	if err := cmp.Or(limitErr, sinceErr, untilErr); err != nil {
		return nil, err
	}
	cursor, err := base64.RawURLEncoding.DecodeString(r.param("cursor"))
	if err != nil {
		return nil, invalid("cursor: %.40q is not valid; give the cursor of the previous page", r.param("cursor"))
	}
	query := &wire.HistoryQuery{Name: r.param("name"), Kinds: kinds, Since: since, Until: until, Limit: uint32(limit), Cursor: cursor}
	if format := cmp.Or(r.param("format"), "json"); format != "json" {
		return nil, sendHistoryFile(r, query, format)
	}
	var page wire.HistoryPage
	if err := r.callGateway("history", query, &page); err != nil {
		return nil, err
	}
	records := make([]HistoryView, len(page.Records))
	for i, record := range page.Records {
		records[i] = NewHistoryView(record)
	}
	return object{"records": records, "more": len(page.Cursor) > 0, "cursor": base64.RawURLEncoding.EncodeToString(page.Cursor)}, nil
}

func sendHistoryFile(r *apiRequest, query *wire.HistoryQuery, format string) error {
	const positions = wire.HistoryKind_HISTORY_KIND_POSITION
	switch {
	case format != "csv" && format != "gpx":
		return invalid("format: %.40q is not valid; give json, csv or gpx", format)
	case r.param("limit") != "" || r.param("cursor") != "":
		return invalid("a file has no pages; leave out limit and cursor, and use since and until")
	case format == "gpx" && (len(query.Kinds) != 1 || query.Kinds[0] != positions):
		return invalid("a GPX file holds only positions; ask for a tracker's history with kind=position")
	}
	a, err := r.agent()
	if err != nil {
		return err
	}
	query.Limit = maxPageSize
	var records []*wire.HistoryRecord
	for record, err := range a.History(r.Context(), query) {
		if err != nil {
			return err
		}
		if len(records) == maxFileRecords {
			return fmt.Errorf("%w: over %d records match; ask for a shorter time with since and until", agent.ErrTooLarge, maxFileRecords)
		}
		records = append(records, record)
	}
	if format == "gpx" {
		r.response.beginFile("application/gpx+xml", "history.gpx")
		return sheet.WriteGPX(&r.response, records)
	}
	r.response.beginFile(csvType, "history.csv")
	return sheet.WriteHistory(&r.response, records)
}

// moment returns an optional query parameter that is a time, in Unix milliseconds.
func (r *apiRequest) moment(key string) (int64, error) { return parseMoment(key, r.param(key)) }

// parseMoment returns an optional time in Unix milliseconds, and names the request's field in the error.
func parseMoment(field, given string) (int64, error) {
	if given == "" {
		return 0, nil
	}
	t, err := time.Parse(time.RFC3339, given)
	if err != nil {
		return 0, invalid("%s: %.40q is not a time; write it as 2027-01-31T08:00:00Z, and in a query + as %%2B", field, given)
	}
	return max(t.UnixMilli(), 1), nil // 0 would mean that there is none
}
