package check

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// immutableFields describes, by name, what the API server refuses to change in each StatefulSet.
func immutableFields(c cluster) map[string]string {
	fields := make(map[string]string)
	for _, set := range all[*apps.StatefulSet](c) {
		spec := set.Spec
		text := fmt.Sprintf("service=%s policy=%s selector=%v", spec.ServiceName, spec.PodManagementPolicy, spec.Selector.MatchLabels)
		for _, claim := range spec.VolumeClaimTemplates {
			text += fmt.Sprintf(" claim=%s,%v,%v,%v", claim.Name, claim.Labels, claim.Spec.AccessModes, claim.Spec.Resources.Requests.Storage())
		}
		fields[set.Name] = text
	}
	return fields
}

// Users have already deployed these values. If the manifests change one, `kubectl apply` fails there.
func TestManifestsApplyOverDeployedStatefulSets(t *testing.T) {
	const (
		gatewayLabels = "map[app.kubernetes.io/component:gateway app.kubernetes.io/name:mooring]"
		withClaim     = "service=gateways policy= selector=" + gatewayLabels + " claim=data,map[app.kubernetes.io/name:mooring],[ReadWriteOnce],50Gi"
		withoutClaim  = "service=gateways policy=Parallel selector=" + gatewayLabels
		login         = "service=login policy=Parallel selector=map[app.kubernetes.io/component:login app.kubernetes.io/name:mooring]"
		nats          = "service=nats policy=Parallel selector=map[app.kubernetes.io/name:nats] claim=data,map[],[ReadWriteOnce],200Gi"
	)
	for components, gateway := range map[string]string{
		"":                   withClaim,
		"host-network":       withClaim,
		"cluster":            withClaim,
		"cluster migrate":    withClaim,
		"cluster local-disk": withoutClaim,
	} {
		t.Run(components, func(t *testing.T) {
			deployed := map[string]string{"gateway": gateway, "login": login, "nats": nats}
			for name, got := range immutableFields(kustomize(t, strings.Fields(components)...)) {
				if got != deployed[name] {
					t.Errorf("StatefulSet %s has\n%s, and the deployed one has\n%s", name, got, deployed[name])
				}
			}
		})
	}
}

func TestMigrationJobMovesTheGatewaysStoreIntoTheirCluster(t *testing.T) {
	c := kustomize(t, "cluster", "migrate")
	if replicas := *named[*apps.StatefulSet](t, c, "gateway").Spec.Replicas; replicas != 0 {
		t.Errorf("%d gateways run, and migrate refuses a cluster with any", replicas)
	}
	job := pod{PodTemplateSpec: named[*batch.Job](t, c, "migrate").Spec.Template}
	if !slices.Equal(job.server().Command, []string{"mooring", "migrate"}) {
		t.Fatalf("the Job runs %v", job.server().Command)
	}

	claim := job.Spec.Volumes[0]
	single := named[*apps.StatefulSet](t, kustomize(t), "gateway")
	if want := single.Spec.VolumeClaimTemplates[0].Name + "-gateway-0"; claim.PersistentVolumeClaim.ClaimName != want {
		t.Errorf("it mounts the claim %s, want %s", claim.PersistentVolumeClaim.ClaimName, want)
	}
	job.claims = []core.PersistentVolumeClaim{{}}
	job.claims[0].Name = claim.Name

	// migrate has no --check, so a gateway shows the settings that the Job's variables and files produce.
	started := c.process(t, job)
	started.args = []string{"gateway", "--advertise=example.com"}
	started.files["/etc/mooring/key/cluster.key"] = newKey(t)
	moved := started.check(t)
	after := kustomize(t, "cluster")
	gateway := after.pods()[slices.IndexFunc(after.pods(), func(p pod) bool { return p.Name == "gateway-0" })]
	served := after.process(t, gateway).check(t)
	if moved.Data != served.Data || !reflect.DeepEqual(moved.Cluster, served.Cluster) {
		t.Errorf("it moves %s into %+v, and the gateways have %s and %+v", moved.Data, moved.Cluster, served.Data, served.Cluster)
	}
	if mount := job.server().VolumeMounts[0]; mount.Name != claim.Name || mount.MountPath != moved.Data {
		t.Errorf("its first mount is %+v, want the claim at %s", mount, moved.Data)
	}

	if job.server().Image != gateway.server().Image ||
		!reflect.DeepEqual(job.Spec.SecurityContext, gateway.Spec.SecurityContext) ||
		!reflect.DeepEqual(job.server().SecurityContext, gateway.server().SecurityContext) {
		t.Error("it must have the gateways' image, user and confinement")
	}
	clients := named[*networking.NetworkPolicy](t, c, "nats").Spec.Ingress[0].From
	if !slices.ContainsFunc(clients, func(peer networking.NetworkPolicyPeer) bool { return job.matches(peer.PodSelector.MatchLabels) }) {
		t.Error("the network policy keeps it from NATS")
	}
	for _, service := range all[*core.Service](c) {
		if job.matches(service.Spec.Selector) {
			t.Errorf("Service %s leads to it", service.Name)
		}
	}
	for _, budget := range all[*policy.PodDisruptionBudget](c) {
		if job.matches(budget.Spec.Selector.MatchLabels) {
			t.Errorf("the disruption budget %s counts it", budget.Name)
		}
	}
}

func TestEveryGatewayReservesItsDisk(t *testing.T) {
	// Each of three gateways must hold half of queues.total-bytes when one has failed.
	needed := resource.MustParse("16Gi")
	eachPod(t, func(t *testing.T, _ cluster, p pod, _ settings) {
		if p.server().Command[0] != "gateway" {
			return
		}
		requests := p.server().Resources.Requests
		reserved := requests.StorageEphemeral()
		if len(p.claims) > 0 {
			reserved = p.claims[0].Spec.Resources.Requests.Storage()
		}
		if reserved.Cmp(needed) <= 0 {
			t.Errorf("it reserves %v, want more than %v", reserved, &needed)
		}
	})
}

// A balancer is not ready until a server has reported, and a server is not until a balancer has answered.
func TestServersCanReportToABalancerThatIsNotReady(t *testing.T) {
	eachPod(t, func(t *testing.T, c cluster, _ pod, s settings) {
		for _, name := range s.Balancers {
			if !named[*core.Service](t, c, name).Spec.PublishNotReadyAddresses {
				t.Errorf("Service %s leaves out balancers that are not ready", name)
			}
		}
	})
}
