package check

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"
)

var (
	plainCompose   = []string{"docker-compose.yml"}
	clusterCompose = []string{"docker-compose.yml", "docker-compose.cluster.yml"} // it only adds
	// These only add too, so this is every file.
	fullCompose = append(slices.Clone(clusterCompose),
		"deploy/compose/mqtt.yml", "deploy/compose/mqtt-cluster.yml", "deploy/compose/stomp.yml", "deploy/compose/openwire.yml",
		"deploy/compose/trackers.yml")
)

// loadCompose reads the compose files as Compose v2 does, with every profile.
func loadCompose(t *testing.T, files []string, env ...string) types.Services {
	t.Helper()
	var paths []string
	for _, file := range files {
		paths = append(paths, filepath.Join(root, file))
	}
	options, err := cli.NewProjectOptions(paths, cli.WithName("mooring"), cli.WithEnv(env), cli.WithProfiles([]string{"*"}))
	must(t, err)
	project, err := options.LoadProject(t.Context())
	must(t, err)
	return project.Services
}

func TestComposePublishesOnLoopbackByDefault(t *testing.T) {
	for name, service := range loadCompose(t, fullCompose) {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %s on %q", name, port.Published, port.HostIP)
			}
		}
	}
}

func TestComposeMountsFilesThatExist(t *testing.T) {
	for name, service := range loadCompose(t, clusterCompose) {
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == types.VolumeTypeBind && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestComposePublishesWhatItAdvertises(t *testing.T) {
	for _, c := range []struct {
		files                      []string
		address, flags, advertised string
	}{
		{plainCompose, "203.0.113.7", "", "203.0.113.7"},
		{plainCompose, "10.0.0.5", "--advertise mooring.example.com", "mooring.example.com"},
		{clusterCompose, "10.0.0.5", "--advertise cluster.example.com", "cluster.example.com"},
		{fullCompose, "203.0.113.8", "", "203.0.113.8"},
	} {
		services := loadCompose(t, c.files, "MOORING_ADDRESS="+c.address, "MOORING_FLAGS="+c.flags)
		for _, name := range []string{"prometheus", "grafana"} {
			if ip := services[name].Ports[0].HostIP; ip != "127.0.0.1" {
				t.Errorf("%s needs no password, and is published on %s", name, ip)
			}
		}
		tiers := []string{"balancer", "login1", "login2", "gateway"}
		if len(c.files) > 1 {
			tiers = append(tiers, "gateway2", "gateway3")
		}
		for _, name := range tiers {
			t.Run(c.advertised+"/"+name, func(t *testing.T) {
				service := services[name]
				p := process{args: service.Command, env: imageEnv(t), files: map[string]string{"/etc/mooring/cluster.key": newKey(t)}}
				for variable, value := range service.Environment {
					p.env = append(p.env, variable+"="+*value)
				}
				s := p.check(t)
				s.checkGrace(t, time.Duration(*service.StopGracePeriod))
				if name != "balancer" && s.Advertise != c.advertised {
					t.Errorf("it advertises %q", s.Advertise)
				}
				var published []string
				for _, port := range service.Ports {
					if port.HostIP != c.address || port.Published != strconv.Itoa(int(port.Target)) {
						t.Errorf("port %d is published as %s:%s", port.Target, port.HostIP, port.Published)
					}
					published = append(published, port.Published+"/"+port.Protocol)
				}
				slices.Sort(published)
				if !slices.Equal(published, s.ports(p.args[0])) {
					t.Errorf("it publishes %v, and binds %v", published, s.ports(p.args[0]))
				}
			})
		}
	}
}
