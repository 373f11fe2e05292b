package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
)

func TestASpreadsheetIsNotTakenForAListOfNamesUnlessItHasAHeader(t *testing.T) {
	for list, want := range map[string]string{
		"Name\r\ndoor\r\n":       "<nil>",
		"door,Hall\ncam,Lobby\n": "line 1",
		"door;\n":                "line 1",
		"\"door\"\n\"cam\"\n":    "line 1",
		"door\rcam\r":            "<nil>",
		"door\nname\n":           "<nil>",
	} {
		_, err := issueList(strings.NewReader(list), func(string) (*token.Token, error) { return new(token.Token), nil })
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v, want %s", list, err, want)
		}
	}
}
