package console

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/lab"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/pkg/wire"
)

func TestOneConsoleServesACluster(t *testing.T) {
	lab.Long(t)
	t.Parallel()
	c := natsrig.New(t, 1).Settings(4)
	flags := []string{"--cluster.nats", strings.Join(c.NATS, ","), "--cluster.replicas", "1", "--cluster.partitions", "4"}
	near := start(t, flags...)
	far := start(t, append(flags, "--key-file", filepath.Join(near.dir, "cluster.key"))...)
	far.join(&wire.Claims{Name: "door"}, echo)

	near.until("GET overview", `"online":1,.*"messages":[0-9.]*[1-9].*"role":"gateway".*"role":"gateway"`)
	near.until("GET fleet?search=DOO", `"matching":1,.*"name":"door","online":true`)
	near.holds(near.call(200, "POST request", `{"to": "door", "body": "hi"}`), `"body":"hi"`)
	near.call(200, "POST disconnect", `{"name": "door"}`)
	near.until("GET terminal?name=door", `"linked".*an operator disconnected it.*"linked"`)
	far.call(200, "POST send", `{"to": "queue:q", "body": "job"}`)
	near.holds(near.call(200, "GET queues", ""), `"name":"queue:q","messages":1`)
	near.holds(near.call(200, "GET browse?queue=queue:q", ""), `"body":"job"`)
	near.holds(near.call(200, "POST purge", `{"queue": "queue:q"}`), `"count":1`)
}
