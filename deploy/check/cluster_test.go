package check

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	monitoring "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// A cluster is what `kubectl apply -k` would send.
type cluster []runtime.Object

// kustomize builds deploy/kubernetes with some of its components, and decodes the result strictly.
func kustomize(t *testing.T, components ...string) (c cluster) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "deploy/kubernetes"))))
	top := read(t, "deploy/kubernetes/kustomization.yaml") + "components: [" + strings.Join(components, ", ") + "]\n"
	must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(top), 0o600))
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	must(t, err)

	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(core.AddToScheme, apps.AddToScheme, batch.AddToScheme, policy.AddToScheme, networking.AddToScheme, monitoring.AddToScheme)
	must(t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, resource := range built.Resources() {
		text, err := resource.AsYAML()
		must(t, err)
		object, _, err := decoder.Decode(text, nil, nil)
		if err != nil {
			t.Fatalf("%s: %v", resource.CurId(), err)
		}
		c = append(c, object)
	}
	return c
}

func all[T runtime.Object](c cluster) (found []T) {
	for _, object := range c {
		if o, ok := object.(T); ok {
			found = append(found, o)
		}
	}
	return found
}

func named[T interface {
	runtime.Object
	GetName() string
}](t *testing.T, c cluster, name string) (found T) {
	t.Helper()
	for _, object := range all[T](c) {
		if object.GetName() == name {
			return object
		}
	}
	t.Fatalf("there is no %T named %q", found, name)
	return found
}

// A pod is one replica, as its controller would make it.
type pod struct {
	core.PodTemplateSpec
	node   string // its IP address
	claims []core.PersistentVolumeClaim
}

func (p pod) server() core.Container { return p.Spec.Containers[0] }

// pods returns the pods of Mooring's own servers.
func (c cluster) pods() []pod { return c.podsOf("mooring") }

func (c cluster) podsOf(application string) (pods []pod) {
	add := func(name string, replicas int32, template core.PodTemplateSpec, claims []core.PersistentVolumeClaim) {
		for i := range replicas {
			p := pod{template, fmt.Sprint("192.0.2.", i+1), claims}
			p.Name, p.Labels = fmt.Sprint(name, "-", i), maps.Clone(p.Labels)
			p.Labels[apps.StatefulSetPodNameLabel] = p.Name
			pods = append(pods, p)
		}
	}
	for _, d := range all[*apps.Deployment](c) {
		add(d.Name, *d.Spec.Replicas, d.Spec.Template, nil)
	}
	for _, s := range all[*apps.StatefulSet](c) {
		add(s.Name, *s.Spec.Replicas, s.Spec.Template, s.Spec.VolumeClaimTemplates)
	}
	return slices.DeleteFunc(pods, func(p pod) bool { return p.Labels["app.kubernetes.io/name"] != application })
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

// process does the kubelet's part: it fills in the container's variables, arguments and files.
func (c cluster) process(t *testing.T, p pod) process {
	t.Helper()
	server, env := p.server(), map[string]string{}
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(ref string) string {
			value := env[strings.Trim(ref, "$()")]
			if value == "" {
				t.Errorf("%s is not set", ref)
			}
			return value
		})
	}
	for _, from := range server.EnvFrom {
		maps.Copy(env, named[*core.ConfigMap](t, c, from.ConfigMapRef.Name).Data)
	}
	for _, variable := range server.Env {
		env[variable.Name] = expand(variable.Value)
		if variable.ValueFrom != nil {
			env[variable.Name] = map[string]string{"metadata.name": p.Name, "status.hostIP": p.node}[variable.ValueFrom.FieldRef.FieldPath]
		}
	}

	started := process{env: imageEnv(t), files: map[string]string{}}
	for name, value := range env {
		started.env = append(started.env, name+"="+value)
	}
	for _, arg := range slices.Concat(server.Command, server.Args) {
		started.args = append(started.args, expand(arg))
	}
	for _, mount := range server.VolumeMounts {
		for name, content := range c.volume(t, p, mount.Name) {
			started.files[path.Join(mount.MountPath, name)] = content
		}
	}
	return started
}

func (c cluster) volume(t *testing.T, p pod, name string) (files map[string]string) {
	t.Helper()
	for _, v := range p.Spec.Volumes {
		switch {
		case v.Name != name:
		case v.EmptyDir != nil:
			return nil
		case v.ConfigMap != nil:
			return named[*core.ConfigMap](t, c, v.ConfigMap.Name).Data
		case v.Secret != nil:
			// The operator creates this Secret by hand, as docs/deployment.md describes.
			recipe := regexp.MustCompile(`create secret generic ` + v.Secret.SecretName + ` --from-file=(\S+)`)
			file := recipe.FindStringSubmatch(read(t, "docs/deployment.md"))
			if file == nil {
				t.Fatalf("docs/deployment.md does not make the Secret %s", v.Secret.SecretName)
			}
			return map[string]string{file[1]: newKey(t)}
		}
	}
	if !slices.ContainsFunc(p.claims, func(claim core.PersistentVolumeClaim) bool { return claim.Name == name }) {
		t.Errorf("there is no volume %s", name)
	}
	return nil
}
