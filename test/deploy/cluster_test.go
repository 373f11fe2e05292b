package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

func TestComposeCluster(t *testing.T) {
	address := rig.Loopback()
	// The alerts ask for series that exist only with a listener for trackers.
	s := newStack(t, "docker-compose.yml", "docker-compose.cluster.yml", "deploy/compose/trackers.yml").at(address)
	s.compose("up -d")
	s.awaitHealth(6)
	admin := s.with("MOORING_SERVER="+address, "MOORING_KEY_FILE="+s.copyKey())
	on := func(port int) host { return admin.with(fmt.Sprint("MOORING_GATEWAYS=", address, ":", port)) }

	t.Log("three gateways act as one")
	on(7403).start("mooring listen --echo --as door")
	on(7402).expect("knock", "mooring request door knock")
	on(7404).run("mooring send queue:billing call-17")
	if status := on(7404).run("mooring status"); strings.Count(status, "gateway") != 3 {
		t.Errorf("the status is:\n%s", status)
	}
	s.prometheus.awaitRise("sum(up)", 5) // every server has been scraped
	s.prometheus.awaitRise("min(mooring_mesh_peers)", 1)
	on(7404).run("mooring fleet set door --label site=north") // A group has series only once it has a member.
	s.prometheus.checkQueries("cluster.json")

	t.Log("a gateway and a NATS server die, and nothing is lost")
	s.compose("kill gateway3 nats1")
	on(7402).expect("call-17", "mooring receive queue:billing --count 1 --idle 2m")
	await(t, func() error { _, err := on(7402).try("mooring request door knock"); return err })
}
