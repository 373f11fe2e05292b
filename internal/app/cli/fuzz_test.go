package cli

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/fleet/sheet"
	"github.com/mooring/mooring/pkg/wire"
)

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{"a=b=c", " n : LONG = 5", "x:double=1e3", "a:b:bool=true", "[a:b]:c/d", "cam:logs/x", "door\r\n\r\n cam \r\n"} {
		f.Add(seed)
	}
	key, kinds := token.NewKey(), map[string]string{"string": "string", "int64": "long", "float64": "double", "bool": "bool"}
	f.Fuzz(func(t *testing.T, given string) {
		if first, second := (properties{}), (properties{}); first.Set(given) == nil {
			for key, value := range first {
				if err := second.Set(fmt.Sprintf("%s:%s=%v", key, kinds[fmt.Sprintf("%T", value)], value)); err != nil || !reflect.DeepEqual(first, second) {
					t.Errorf("--prop: %v reads back as %v: %v", first, second, err)
				}
			}
		}
		if p := parseLocation(given); !strings.HasSuffix(given, p.path) || !strings.Contains(given, p.agent) {
			t.Errorf("cp: %+v is not what was given", p)
		}

		tokens, err := issueList(strings.NewReader(given), func(name string) (*token.Token, error) { return key.Issue(&wire.Claims{Name: name}, time.Now()) })
		if err != nil {
			return
		}
		var printed bytes.Buffer
		if err := printTokens(&output{stdout: &printed}, tokens); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(bytes.NewReader(printed.Bytes())).ReadAll()
		if err != nil || len(rows) != 1+len(tokens) {
			t.Fatalf("token: %d rows for %d names: %v", len(rows), len(tokens), err)
		}
		names, _, err := sheet.ReadNames(&printed)
		if err != nil {
			t.Fatal(err)
		}
		for i, row := range rows[1:] {
			if parsed, err := token.Parse(row[1]); err != nil || parsed.Claims.Name != names[i] {
				t.Errorf("token: the row of %q holds the %v: %v", row[0], parsed, err)
			}
		}
	})
}
