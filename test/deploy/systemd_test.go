package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// bootScript starts systemd with empty targets, so that it runs none of the units that would
// configure the kernel. It mounts the container's own control groups, which Docker left read-only.
const bootScript = `
umount --recursive /sys/fs/cgroup
mount --make-rshared /
mkdir -p /etc/systemd/system /usr/local/bin /var/lib /var/tmp /srv
touch /etc/passwd /etc/group
for target in sysinit basic multi-user; do echo '[Unit]' >/etc/systemd/system/$target.target; done
mkdir /etc/systemd/system/service.d
printf '[Service]\nStandardOutput=append:/srv/log\n' >/etc/systemd/system/service.d/log.conf
exec /lib/systemd/systemd --unit=multi-user.target --log-target=console
`

// A systemdHost is a container without a network, in which systemd is the first process.
// Its working folder holds what an unpacked release archive does.
type systemdHost struct {
	host
	container string
}

func newSystemdHost(t *testing.T) systemdHost {
	t.Helper()
	project := os.Getenv(standIns)
	if project == "" {
		t.Skip("needs Docker and stand-in images; run deploy/test")
	}
	h := systemdHost{thisMachine(t), project + "-systemd"}
	rig.Check(t, os.CopyFS(h.dir, os.DirFS(rig.Build(t, "cmd/..."))))
	rig.Check(t, os.CopyFS(filepath.Join(h.dir, "systemd"), os.DirFS("../../deploy/systemd")))
	rig.Check(t, os.WriteFile(filepath.Join(h.dir, "boot"), []byte(bootScript), 0o600))

	// The label lets deploy/test remove the container after an interrupt.
	h.run("docker run --detach --tty --name %[1]s --label com.docker.compose.project=%[2]s --env container=docker "+
		"--network none --cgroupns private --cap-add SYS_ADMIN --security-opt apparmor=unconfined --tmpfs /run "+
		"--volume %[3]s:/release:ro --workdir /release %[1]s sh -e boot", h.container, project, h.dir)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.try("docker logs --tail 30 %s", h.container))
			t.Log(h.tryScript("tail -n 30 /srv/log"))
		}
		h.run("docker rm --force %s", h.container)
	})
	h.awaitScript("systemctl is-system-running")
	return h
}

// tryScript runs shell commands as root in the container, and stops at the first that fails.
func (h systemdHost) tryScript(script string) (string, error) {
	file := filepath.Join(h.dir, "script")
	rig.Check(h.t, os.WriteFile(file, []byte("sudo() { \"$@\"; }\n"+script), 0o600))
	return h.try("docker exec %s sh -e script", h.container)
}

func (h systemdHost) script(script string) string {
	h.t.Helper()
	out, err := h.tryScript(script)
	if err != nil {
		h.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return out
}

// awaitScript repeats a script until it succeeds. It gives up at once if a tier has crashed.
func (h systemdHost) awaitScript(script string) {
	h.t.Helper()
	await(h.t, func() error {
		_, err := h.tryScript(script)
		if err == nil {
			return nil
		}
		units, _ := h.tryScript("systemctl list-units 'mooring@*'")
		if strings.Contains(units, "auto-restart") || strings.Contains(units, "failed") {
			h.t.Fatalf("a tier has stopped:\n%s", units)
		}
		return err
	})
}

func (h systemdHost) awaitTiers() {
	h.t.Helper()
	h.awaitScript("for port in 7480 7481 7482; do mooring health 127.0.0.1:$port; done")
}

// guideBlock returns the block of code in the deployment guide that holds the given words.
func guideBlock(t *testing.T, words string) string {
	t.Helper()
	guide := string(rig.Must(os.ReadFile("../../docs/deployment.md")))
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(guide, -1) {
		if strings.Contains(block[1], words) {
			return block[1]
		}
	}
	t.Fatalf("docs/deployment.md has no block with %q", words)
	return ""
}

func (h systemdHost) addSettings(yaml string) {
	h.t.Helper()
	h.script(fmt.Sprintf("cat >>/etc/mooring/mooring.yaml <<'END'\n%s\nEND", yaml))
}

// writeCertificate puts a chain and its key in the working folder, under the names that the guide uses.
func (h systemdHost) writeCertificate() {
	pair := rig.Must(token.NewKey().Certify([]string{"localhost"}, time.Now(), time.Now().Add(time.Hour)))
	for name, block := range map[string]*pem.Block{
		"fullchain.pem": {Type: "CERTIFICATE", Bytes: pair.Certificate[0]},
		"privkey.pem":   {Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))},
	} {
		rig.Check(h.t, os.WriteFile(filepath.Join(h.dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

// TestSystemd follows the deployment guide's own commands.
func TestSystemd(t *testing.T) {
	const client = "mooring --config /etc/mooring/mooring.yaml --data /etc/mooring"
	h := newSystemdHost(t)

	t.Log("all three tiers start from one settings file, with their HTTP ports on loopback")
	h.script(guideBlock(t, "sudo install mooring "))
	h.addSettings("host: 0.0.0.0\nadvertise: 127.0.0.1\nqueues: {disk-reserve: 1MiB}")
	h.addSettings(guideBlock(t, "http:"))
	h.script(guideBlock(t, "systemctl enable"))
	h.awaitTiers()

	t.Log("a back-up that root has copied into place is restored")
	h.script(client + " send queue:jobs before-the-back-up")
	h.script(`cp -R "$(` + client + ` backup)" /srv/store-copy`)
	h.script(client + " receive queue:jobs --count 1")
	h.script(guideBlock(t, "/srv/store-copy"))
	h.awaitTiers()
	rig.Check(t, holds(h.script(client+" receive queue:jobs --count 1 --idle 1m"), "before-the-back-up"))

	t.Log("the tiers read a private key and a settings file that other users cannot")
	h.writeCertificate()
	h.script(guideBlock(t, "groupadd"))
	h.script(guideBlock(t, "privkey.pem"))
	h.addSettings(guideBlock(t, "certificate:") + "stomp: {listen: 61613}")
	h.script("systemctl restart 'mooring@*'")
	h.awaitTiers()
	if modes := h.script("stat -c %a /etc/mooring/tls.key /etc/mooring/mooring.yaml"); modes != "640\n640" {
		t.Errorf("the secrets have the modes %q, want 640", modes)
	}
}
