package selector

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// TestRecordedCases replays selectors whose results were recorded from ActiveMQ 5.17.2.
func TestRecordedCases(t *testing.T) {
	dir := os.Getenv("MOORING_CASES")
	if dir == "" {
		t.Skip("set MOORING_CASES to the folder that holds selectors.jsonl")
	}
	data, err := os.ReadFile(filepath.Join(dir, "selectors.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	if len(data) == 0 {
		t.Fatal("selectors.jsonl is empty")
	}
	for line := range bytes.Lines(data) {
		var c struct {
			Selector, Expect, Group string
			Headers                 map[string]json.RawMessage
			Properties              map[string]struct {
				Type  string
				Value json.RawMessage
			}
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		m := message{}
		for name, raw := range c.Headers {
			m[name] = decode(t, raw, raw[0] != '"')
		}
		for name, p := range c.Properties {
			m[name] = decode(t, p.Value, p.Type == "long")
		}
		got := "no-match"
		if s, err := Compile(c.Selector); err != nil {
			got = "error"
		} else if s.Match(m.lookup) {
			got = "match"
		}
		if got != c.Expect {
			t.Errorf("%s: %q on %v: %s, want %s", c.Group, c.Selector, m, got, c.Expect)
		}
	}
}

func decode(t *testing.T, raw json.RawMessage, isLong bool) (v any) {
	t.Helper()
	var err error
	if isLong {
		v, err = json.Number(raw).Int64()
	} else {
		err = json.Unmarshal(raw, &v)
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}
