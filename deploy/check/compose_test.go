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

// loadCompose reads docker-compose.yml as Compose v2 does, with every profile.
func loadCompose(t *testing.T, env ...string) types.Services {
	t.Helper()
	options, err := cli.NewProjectOptions([]string{filepath.Join(root, "docker-compose.yml")},
		cli.WithName("mooring"), cli.WithEnv(env), cli.WithProfiles([]string{"*"}))
	must(t, err)
	project, err := options.LoadProject(t.Context())
	must(t, err)
	return project.Services
}

func TestComposePublishesOnLoopbackByDefault(t *testing.T) {
	for name, service := range loadCompose(t) {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %s on %q", name, port.Published, port.HostIP)
			}
		}
	}
}

func TestComposeMountsFilesThatExist(t *testing.T) {
	for name, service := range loadCompose(t) {
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == types.VolumeTypeBind && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestComposePublishesWhatItAdvertises(t *testing.T) {
	for _, c := range []struct{ address, flags, advertised string }{
		{"203.0.113.7", "", "203.0.113.7"},
		{"10.0.0.5", "--advertise mooring.example.com", "mooring.example.com"},
	} {
		services := loadCompose(t, "MOORING_ADDRESS="+c.address, "MOORING_FLAGS="+c.flags)
		for _, name := range []string{"prometheus", "grafana"} {
			if ip := services[name].Ports[0].HostIP; ip != "127.0.0.1" {
				t.Errorf("%s needs no password, and is published on %s", name, ip)
			}
		}
		for _, name := range []string{"balancer", "login1", "login2", "gateway"} {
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
				if slices.Sort(published); !slices.Equal(published, s.ports(p.args[0])) {
					t.Errorf("it publishes %v, and binds %v", published, s.ports(p.args[0]))
				}
			})
		}
	}
}
