package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	monitoring "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// eachPod tests every pod of the plain manifests, and of those with components.
// The pod's own arguments, variables and files must pass --check, which gives its settings.
func eachPod(t *testing.T, test func(*testing.T, cluster, pod, settings)) {
	for variant, c := range map[string]cluster{
		"plain": kustomize(t), "components": kustomize(t, "pod-monitor", "host-network", "mqtt"), "cluster": kustomize(t, "cluster"),
		"local-disk": kustomize(t, "cluster", "local-disk"), "protocols": kustomize(t, "cluster", "mqtt", "stomp", "openwire"),
	} {
		if n, gateways := len(c.pods()), max(len(c.podsOf("nats")), 1); n != 4+gateways {
			t.Errorf("%s: %d pods, want two balancers, two login servers and %d gateways", variant, n, gateways)
		}
		for _, p := range c.pods() {
			t.Run(variant+"/"+p.Name, func(t *testing.T) {
				if len(p.Spec.Containers) != 1 {
					t.Fatalf("%d containers, want one", len(p.Spec.Containers))
				}
				test(t, c, p, c.process(t, p).check(t))
			})
		}
	}
}

func (p pod) matches(selector map[string]string) bool {
	return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(p.Labels))
}

func (p pod) port(name string) string {
	for _, port := range p.server().Ports {
		if port.Name == name {
			return fmt.Sprint(port.ContainerPort)
		}
	}
	return ""
}

func TestTerminalsReachEachPodAndKeepTheirAddress(t *testing.T) {
	eachPod(t, func(t *testing.T, c cluster, p pod, s settings) {
		program := p.server().Command[0]
		var outer []*core.Service
		for _, service := range all[*core.Service](c) {
			if service.Spec.Type == core.ServiceTypeLoadBalancer && p.matches(service.Spec.Selector) {
				outer = append(outer, service)
			}
		}
		if p.Spec.HostNetwork {
			if s.Advertise != p.node || len(outer) > 0 {
				t.Errorf("it advertises %s on node %s, and has %d load balancers", s.Advertise, p.node, len(outer))
			}
			return
		}
		if len(outer) != 1 {
			t.Fatalf("%d load balancers lead to it, want one", len(outer))
		}
		service := outer[0]
		if service.Spec.ExternalTrafficPolicy != core.ServiceExternalTrafficPolicyLocal {
			t.Errorf("Service %s hides source addresses", service.Name)
		}
		var ports []string
		for _, port := range service.Spec.Ports {
			ports = append(ports, strings.ToLower(fmt.Sprint(port.Port, "/", port.Protocol)))
		}
		slices.Sort(ports)
		if !slices.Equal(ports, s.ports(program)) {
			t.Errorf("Service %s has %v, and the server binds %v", service.Name, ports, s.ports(program))
		}
		if program == "lbserver" {
			return
		}
		if want := service.Name + ".mooring.example.com"; s.Advertise != want {
			t.Errorf("it advertises %q, want %q", s.Advertise, want)
		}
		for _, other := range c.pods() {
			if other.Name != p.Name && other.matches(service.Spec.Selector) {
				t.Errorf("it shares its address with %s", other.Name)
			}
		}
	})
}

func TestAProtocolsComponentOpensItsPortOnEachGateway(t *testing.T) {
	for component, port := range map[string]string{"mqtt": "8883", "stomp": "61613", "openwire": "61616"} {
		c := kustomize(t, "cluster", component)
		for _, p := range c.pods() {
			if p.server().Command[0] != "gateway" {
				continue
			}
			if bound := c.process(t, p).check(t).ports("gateway"); !slices.Contains(bound, port+"/tcp") || p.port(component) != port {
				t.Errorf("with %s, %s binds %v and declares the port %q, want %s", component, p.Name, bound, p.port(component), port)
			}
		}
	}
}

func TestServersFindEachOther(t *testing.T) {
	eachPod(t, func(t *testing.T, c cluster, p pod, s settings) {
		leadsTo := func(name, program string) *core.Service {
			service := named[*core.Service](t, c, name)
			for _, other := range c.pods() {
				if other.matches(service.Spec.Selector) != (other.server().Command[0] == program) {
					t.Errorf("Service %s is for every %s, and is wrong about %s", name, program, other.Name)
				}
			}
			return service
		}
		program := p.server().Command[0]
		if program != "lbserver" && leadsTo(strings.Join(s.Balancers, ","), "lbserver").Spec.ClusterIP != core.ClusterIPNone {
			t.Error("its reports would reach only one balancer")
		}
		if program == "loginserver" && !leadsTo(strings.Join(s.Gateways, ","), "gateway").Spec.PublishNotReadyAddresses != (len(c.podsOf("nats")) > 0) {
			t.Error("a lone gateway must stay in reach with a full disk, and one of a cluster must not without NATS")
		}
	})
}

func TestPodsAreWatchedAndStoppedGently(t *testing.T) {
	eachPod(t, func(t *testing.T, c cluster, p pod, s settings) {
		server := p.server()
		for probe, path := range map[*core.Probe]string{server.StartupProbe: "/healthz", server.LivenessProbe: "/healthz", server.ReadinessProbe: "/readyz"} {
			if probe == nil || probe.HTTPGet.Path != path || p.port(probe.HTTPGet.Port.StrVal) != s.HTTP.Listen {
				t.Errorf("probe %v, want %s on port %s", probe, path, s.HTTP.Listen)
			}
		}
		if p.Annotations["prometheus.io/scrape"] != "true" || p.Annotations["prometheus.io/port"] != s.HTTP.Listen {
			t.Errorf("annotations %v, want a scrape of port %s", p.Annotations, s.HTTP.Listen)
		}
		grace := *p.Spec.TerminationGracePeriodSeconds
		if server.Lifecycle != nil {
			grace -= server.Lifecycle.PreStop.Sleep.Seconds
		}
		s.checkGrace(t, time.Duration(grace)*time.Second)

		// Kubernetes refuses to evict a pod that two budgets cover.
		budgets := slices.DeleteFunc(all[*policy.PodDisruptionBudget](c), func(b *policy.PodDisruptionBudget) bool {
			return !p.matches(b.Spec.Selector.MatchLabels)
		})
		if len(budgets) != 1 {
			t.Errorf("%d disruption budgets, want one", len(budgets))
		}
	})
}

func TestPodsAreConfined(t *testing.T) {
	eachPod(t, func(t *testing.T, _ cluster, p pod, s settings) {
		server := p.server()
		outer, inner := p.Spec.SecurityContext, server.SecurityContext
		for want, holds := range map[string]bool{
			"the site's image":   server.Image == "registry.example.com/mooring:1",
			"no root":            *outer.RunAsNonRoot && !*inner.AllowPrivilegeEscalation,
			"seccomp":            outer.SeccompProfile.Type == core.SeccompProfileTypeRuntimeDefault,
			"no capabilities":    slices.Contains(inner.Capabilities.Drop, "ALL") && len(inner.Capabilities.Add) == 0,
			"a read-only root":   *inner.ReadOnlyRootFilesystem,
			"no API token":       !*p.Spec.AutomountServiceAccountToken,
			"a processor share":  !server.Resources.Requests.Cpu().IsZero(),
			"a limit for memory": !server.Resources.Limits.Memory().IsZero(),
			"a volume for a store": server.Command[0] != "gateway" || slices.ContainsFunc(server.VolumeMounts, func(m core.VolumeMount) bool {
				return m.MountPath == s.Data && (len(s.Cluster.NATS) > 0 || m.Name == p.claims[0].Name)
			}),
		} {
			if !holds {
				t.Errorf("want %s", want)
			}
		}
	})
}

func TestPodMonitorScrapesEveryPodAsTheAlertsExpect(t *testing.T) {
	c := kustomize(t, "pod-monitor")
	monitor := named[*monitoring.PodMonitor](t, c, "mooring").Spec
	for _, p := range c.pods() {
		if !p.matches(monitor.Selector.MatchLabels) || p.port(*monitor.PodMetricsEndpoints[0].Port) == "" || p.Labels[monitor.JobLabel] != "mooring" {
			t.Errorf("%s is not scraped as job mooring", p.Name)
		}
	}
}
