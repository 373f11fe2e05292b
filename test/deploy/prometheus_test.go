package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// A prometheus is a running one, at its URL.
type prometheus struct {
	t   *testing.T
	url string
}

func (p prometheus) get(path string, data any) error {
	response, err := (&http.Client{Timeout: timeout}).Get(p.url + "/api/v1/" + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error == "" {
		return err
	}
	return fmt.Errorf("prometheus: %s", answer.Error)
}

func (p prometheus) query(expr string) (values []float64, err error) {
	var data struct{ Result []struct{ Value [2]any } }
	if err := p.get("query?query="+url.QueryEscape(expr), &data); err != nil {
		return nil, fmt.Errorf("%s: %w", expr, err)
	}
	for _, sample := range data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(sample.Value[1]), 64)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// value waits for a query to have one value.
func (p prometheus) value(expr string) float64 {
	p.t.Helper()
	return p.over(expr, math.Inf(-1))
}

func (p prometheus) awaitRise(expr string, floor float64) {
	p.t.Helper()
	p.t.Logf("%s rose over %v, to %v", expr, floor, p.over(expr, floor))
}

func (p prometheus) over(expr string, floor float64) float64 {
	p.t.Helper()
	var values []float64
	await(p.t, func() (err error) {
		values, err = p.query(expr)
		if err == nil && (len(values) != 1 || values[0] <= floor) {
			err = fmt.Errorf("%s is %v, want one value over %v", expr, values, floor)
		}
		return err
	})
	return values[0]
}

// checkQueries runs every query of the dashboard and of the loaded rules. A series may
// first come with a later scrape, so it waits for all to pass.
func (p prometheus) checkQueries(dashboard string) {
	p.t.Helper()
	p.awaitRise("min(up)", 0)
	queries := slices.Concat(p.ruleQueries(), dashboardQueries(p.t, dashboard))
	await(p.t, func() (err error) {
		for _, expr := range queries {
			err = errors.Join(err, p.checkQuery(expr))
		}
		return err
	})
	p.t.Logf("ran %d queries", len(queries))
}

// checkQuery also has each selector match a series by itself, since a misspelt name or
// label is no error to Prometheus.
func (p prometheus) checkQuery(expr string) error {
	if _, err := p.query(expr); err != nil {
		return err
	}
	if len(selectors(expr)) == 0 {
		return fmt.Errorf("%s names no metric", expr)
	}
	for _, selector := range selectors(expr) {
		if values, err := p.query(selector); len(values) == 0 {
			return errors.Join(fmt.Errorf("%s matches no series, in %s", selector, expr), err)
		}
	}
	return nil
}

type ruleGroup struct {
	Name           string
	LastEvaluation time.Time
	Rules          []struct{ Query, LastError string }
}

// evaluatedGroups waits for each group's first turn, which comes at any point of the
// evaluation interval. Until then its rules have recorded nothing, and show no error.
func (p prometheus) evaluatedGroups() []ruleGroup {
	p.t.Helper()
	var data struct{ Groups []ruleGroup }
	await(p.t, func() error {
		if err := p.get("rules", &data); err != nil {
			return err
		}
		for _, group := range data.Groups {
			if group.LastEvaluation.IsZero() {
				return fmt.Errorf("the rules of %s have not been evaluated", group.Name)
			}
		}
		return nil
	})
	return data.Groups
}

func (p prometheus) ruleQueries() (queries []string) {
	p.t.Helper()
	for _, group := range p.evaluatedGroups() {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Query)
			if rule.LastError != "" {
				p.t.Errorf("%s: %s", rule.Query, rule.LastError)
			}
		}
	}
	if len(queries) == 0 {
		p.t.Error("Prometheus has loaded no rules")
	}
	return queries
}

func dashboardQueries(t *testing.T, file string) (queries []string) {
	text, err := os.ReadFile("../../deploy/grafana/" + file)
	rig.Check(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	rig.Check(t, json.Unmarshal(text, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if want := strings.Count(string(text), `"expr"`); len(queries) != want || want == 0 {
		t.Errorf("found %d of the dashboard's %d queries", len(queries), want)
	}
	return queries
}

var (
	modifier   = regexp.MustCompile(`\[[^]]*]|\b(by|without|on|ignoring) *\([^)]*\)`)
	nameOrCall = regexp.MustCompile(`\b[a-zA-Z_][\w:]*(\{[^}]*})?( *\()?`)
)

// selectors returns the parts of a query that name series.
func selectors(expr string) []string {
	found := nameOrCall.FindAllString(modifier.ReplaceAllString(expr, ""), -1)
	return slices.DeleteFunc(found, func(s string) bool {
		return strings.HasSuffix(s, "(") || s == "and" || s == "or" || s == "unless"
	})
}

func TestSelectorsAreFound(t *testing.T) {
	got := selectors(`sum by (le) (rate(a_total{b=~"c|d"}[1m])) > 0.5 or ignoring (e) up and max_over_time(sum(f:g)[10m:15s])`)
	if want := []string{`a_total{b=~"c|d"}`, "up", "f:g"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
