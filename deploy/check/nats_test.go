package check

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
)

// checkNATS has nats-server test a process's arguments and settings, and returns the hosts of its routes.
func checkNATS(t *testing.T, image string, args []string, config string) (routes []string) {
	t.Helper()
	if version := regexp.MustCompile(`nats-server/v2 v(\S+)`).FindStringSubmatch(read(t, "go.mod"))[1]; image != "nats:"+version {
		t.Errorf("the image is %s, and the tests run version %s", image, version)
	}
	if !regexp.MustCompile(`(?m)^\s*sync_interval: always$`).MatchString(config) {
		t.Error("it would acknowledge before it syncs")
	}
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(file, []byte(config), 0o600))
	line := strings.Join(args, " ")
	words := strings.Fields(strings.ReplaceAll(line, "/etc/nats/nats.conf", file))
	_, err := exec.Command("go", append([]string{"-C", root, "tool", "nats-server", "-t"}, words...)...).Output()
	must(t, err)
	for _, route := range regexp.MustCompile(`nats://([\w.-]+):6222`).FindAllStringSubmatch(line, -1) {
		routes = append(routes, route[1])
	}
	return routes
}

func TestEveryGatewayAndNATSServerInKubernetesKnowsAllNATSServers(t *testing.T) {
	c := kustomize(t, "cluster", "local-disk", "pod-monitor", "host-network")
	service, fence := named[*core.Service](t, c, "nats").Spec, named[*networking.NetworkPolicy](t, c, "nats").Spec
	var servers []string
	for _, p := range c.podsOf("nats") {
		servers = append(servers, p.Name+".nats")
	}
	for _, p := range c.podsOf("nats") {
		started := c.process(t, p)
		if routes := checkNATS(t, p.server().Image, started.args, started.files["/etc/nats/nats.conf"]); len(routes) != 3 || !slices.Equal(routes, servers) {
			t.Errorf("%s has routes to %v, want %v", p.Name, routes, servers)
		}
		for want, holds := range map[string]bool{
			"a name before it is ready": p.matches(service.Selector) && service.ClusterIP == core.ClusterIPNone && service.PublishNotReadyAddresses,
			"its own name":              slices.Contains(started.args, "--name="+p.Name),
			"a volume":                  slices.Contains(started.args, "--store_dir="+p.server().VolumeMounts[1].MountPath) && p.server().VolumeMounts[1].Name == p.claims[0].Name,
			"a machine of its own":      p.matches(p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels),
			"a disruption budget":       p.matches(named[*policy.PodDisruptionBudget](t, c, "nats").Spec.Selector.MatchLabels),
			"a network policy":          p.matches(fence.PodSelector.MatchLabels) && p.matches(fence.Ingress[1].From[0].PodSelector.MatchLabels),
		} {
			if !holds {
				t.Errorf("%s: want %s", p.Name, want)
			}
		}
	}
	for _, p := range c.pods() {
		isGateway := p.server().Command[0] == "gateway"
		if p.matches(fence.Ingress[0].From[0].PodSelector.MatchLabels) != isGateway {
			t.Errorf("gateways alone may reach NATS, and the policy is wrong about %s", p.Name)
		}
		if isGateway && (len(p.claims) > 0 || !slices.Equal(c.process(t, p).check(t).Cluster.NATS, servers)) {
			t.Errorf("%s should have no claim, and the servers %v", p.Name, servers)
		}
	}
}

func TestEveryGatewayAndNATSServerInComposeKnowsAllNATSServers(t *testing.T) {
	services, servers := loadCompose(t, clusterCompose), []string{"nats1", "nats2", "nats3"}
	for _, name := range servers {
		s := services[name]
		config, err := os.ReadFile(s.Volumes[0].Source)
		must(t, err)
		if known := append(checkNATS(t, s.Image, s.Command, string(config)), name); !slices.Equal(slices.Sorted(slices.Values(known)), servers) || len(s.Ports) > 0 {
			t.Errorf("%s knows %v, and publishes %v", name, known, s.Ports)
		}
	}
	for _, name := range []string{"gateway", "gateway2", "gateway3"} {
		if given := *services[name].Environment["MOORING_CLUSTER_NATS"]; given != strings.Join(servers, ",") {
			t.Errorf("%s is given %s", name, given)
		}
		if !strings.Contains(read(t, "deploy/prometheus/cluster.yml"), `"`+name+`:7480"`) {
			t.Errorf("%s is not scraped", name)
		}
	}
}
