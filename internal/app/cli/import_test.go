package cli

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/app/activemq"
)

// The import itself is tested in test/activemq.

func TestImportRefusesBadUsageBeforeItConnects(t *testing.T) {
	sh := newShell(t)
	for line, remedy := range map[string]string{
		"":                                       "use `mooring import activemq URL",
		"activemq":                               "URL is missing",
		"activemq 127.0.0.1:1":                   "write tcp://HOST:PORT",
		"activemq tcp://127.0.0.1:1 a.>":         "without wildcards",
		"activemq tcp://127.0.0.1:1 --ca-file x": "use an ssl: URL",
		"activemq ssl://127.0.0.1:1 --ca-file /dev/null":            "no certificate in PEM",
		"activemq tcp://127.0.0.1:1 --password-file x":              "--password-file: open x",
		"activemq tcp://127.0.0.1:1 --password-file x --password y": "leave one out",
	} {
		sh.run(statusUsage, strings.Fields("import "+line)...).prints("").says(remedy)
	}
}

func TestImportResultAsJSON(t *testing.T) {
	var stdout bytes.Buffer
	progress := newImportProgress(&output{json: true, stdout: &stdout, stderr: new(bytes.Buffer)}, 1)
	err := progress.finish(activemq.Report{Queue: "a\x1b", Moved: 2, AlreadyStored: 1, Err: errors.New("full")})
	const want = `{"already_stored":1,"drained":false,"error":"full","moved":2,"queue":"a\u001b","to":""}` + "\n"
	if err != nil || stdout.String() != want {
		t.Errorf("%s, %v; want %s", &stdout, err, want)
	}
}
