package console

import (
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/wire"
)

func TestOneConsoleServesACluster(t *testing.T) {
	rig.Long(t)
	t.Parallel()
	c := natsrig.New(t, 1).Settings(4)
	flags := []string{"--cluster.nats", strings.Join(c.NATS, ","), "--cluster.replicas", "1", "--cluster.partitions", "4"}
	near := start(testbed.New(t), flags...)
	second := testbed.New(t)
	second.UseKey(near.Key)
	far := start(second, flags...)
	far.ConnectAs(&wire.Claims{Name: "door"}, testbed.Echo)

	near.awaitResponse("GET overview", `"online":1,.*"messages":[0-9.]*[1-9].*"role":"gateway".*"role":"gateway"`)
	near.awaitResponse("GET fleet?search=DOO", `"matching":1,.*"name":"door","online":true`)
	near.expectContains(near.call(200, "POST request", `{"to": "door", "body": "hi"}`), `"body":"hi"`)
	desk := near.as(operatorOf("desk", "door*"))
	far.ConnectAs(&wire.Claims{Name: "door-2"}, namesSender)
	desk.call(200, "POST import", "name,floor\ndoor,3\ndoor-2,1\ndoor-3,2\n")
	far.expectFleet("sort=floor", "door-2", "door-3", "door")
	near.expectContains(desk.call(200, "POST command", `{"where": "floor = 1"}`), "opened for desk")
	far.awaitResponse("GET history?name=door-2", `"commanded"[^}]*"actor":"desk"`)
	near.call(200, "POST disconnect", `{"name": "door"}`)
	near.awaitResponse("GET terminal?name=door", `"linked".*an operator disconnected it.*"linked"`)
	far.call(200, "POST send", `{"to": "queue:q", "body": "job"}`)
	near.expectContains(near.call(200, "GET queues", ""), `"name":"queue:q","messages":1`)
	near.expectContains(near.call(200, "GET browse?queue=queue:q", ""), `"body":"job"`)
	near.expectContains(near.call(200, "POST purge", `{"queue": "queue:q"}`), `"count":1`)
}
