package tokens

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
)

func TestAKeyFromAFileIssuesTokensThatItsClusterAccepts(t *testing.T) {
	cluster := NewKey()
	path := filepath.Join(t.TempDir(), "cluster.key")
	if err := os.WriteFile(path, []byte("\ufeff"+cluster.Text()+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	key, err := ReadKey(path)
	if err != nil {
		t.Fatal(err)
	}
	text, err := key.Issue("door-7", Options{Send: []string{"queue:*"}, TTL: time.Hour, Renew: true, Shared: true})
	if err != nil {
		t.Fatal(err)
	}
	parsed, _ := token.Parse(text)
	opened, err := cluster.key.Open(parsed.Public)
	if err != nil || !bytes.Equal(opened.Secret, parsed.Secret) {
		t.Fatalf("the cluster does not accept it: %v", err)
	}
	c := opened.Claims
	if c.Name != "door-7" || !slices.Equal(c.Send, []string{"queue:*"}) || c.Expires != c.Issued+3_600_000 || c.Lease != 3_600_000 || !c.Shared || c.Admin {
		t.Errorf("its claims are %v", c)
	}
	if printed := fmt.Sprintf("%v %+v", key, &key); strings.Contains(printed, "mooring-key1") {
		t.Errorf("printing the key gives it away: %s", printed)
	}
}

func TestWhatCannotBeIssuedIsRefused(t *testing.T) {
	for name, options := range map[string]Options{"": {}, "queue:q": {}, "a": {TTL: -1}, "b": {Renew: true}, "c": {Send: []string{""}}} {
		if _, err := NewKey().Issue(name, options); err == nil {
			t.Errorf("%q with %+v is issued", name, options)
		}
	}
	if _, err := (Key{}).Issue("a", Options{}); err == nil {
		t.Error("the zero Key issues a token")
	}
}
