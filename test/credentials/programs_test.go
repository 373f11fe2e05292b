package credentials

import (
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/mooring/mooring/internal/testkit/javarig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
)

// A program is an unmodified client. It returns the function for commands that log in and publish "hello" to a topic.
type program func(t *testing.T, d *testbed.Deployment, l login) func(topic string) *exec.Cmd

func TestMosquitto(t *testing.T) {
	rig.Need(t, "mosquitto_pub")
	testProgram(t, "Not authorized", func(t *testing.T, d *testbed.Deployment, l login) func(string) *exec.Cmd {
		host, port, err := net.SplitHostPort(d.Addr["mqtt"])
		rig.Check(t, err)
		args := []string{"-h", host, "-p", port, "--cafile", clusterAuthority(d), "-V", "5", "-q", "1", "-m", "hello"}
		if l.certificate == nil {
			args = append(args, "-u", l.user, "-P", l.password)
		} else {
			certificate, key := l.files(t)
			args = append(args, "--cert", certificate, "--key", key)
		}
		return func(topic string) *exec.Cmd {
			return exec.CommandContext(d.Ctx, "mosquitto_pub", append(args, "-t", topic)...)
		}
	})
}

func TestPythonSTOMP(t *testing.T) {
	const python = "/usr/bin/python3" // the one that sees Debian's packages
	if exec.Command(python, "-c", "import stomp").Run() != nil {
		t.Skip("needs Debian's python3-stomp")
	}
	_, err := os.Stat("publish.py") // so that go test's cache knows of it
	rig.Check(t, err)
	testProgram(t, "may not send", func(t *testing.T, d *testbed.Deployment, l login) func(string) *exec.Cmd {
		return func(topic string) *exec.Cmd {
			cmd := exec.CommandContext(d.Ctx, python, "-B", "publish.py", d.Addr["stomp"], topic, l.user, l.password, clusterAuthority(d))
			if l.certificate != nil {
				certificate, key := l.files(t)
				cmd.Args = append(cmd.Args, certificate, key)
			}
			return cmd
		}
	})
}

func TestJava(t *testing.T) {
	rig.Long(t)
	rig.Need(t, "openssl")
	classes := javarig.Compile(t, "java")
	testProgram(t, "may not send", func(t *testing.T, d *testbed.Deployment, l login) func(string) *exec.Cmd {
		options := javarig.Trust(t, rig.Must(d.Key.CACertificate()))
		account := []string{l.user, l.password}
		if l.certificate != nil { // The key store is made as docs/java.md says.
			account = nil
			certificate, key := l.files(t)
			store := filepath.Join(t.TempDir(), "client.p12")
			export := exec.CommandContext(d.Ctx, "openssl", "pkcs12", "-export", "-in", certificate, "-inkey", key, "-out", store, "-passout", "pass:changeit")
			rig.Check(t, export.Run())
			options += " -Djavax.net.ssl.keyStore=" + store + " -Djavax.net.ssl.keyStorePassword=changeit"
		}
		return func(topic string) *exec.Cmd {
			cmd := javarig.Command(t, classes, "Publish", append([]string{d.Addr["openwire"], topic}, account...)...)
			cmd.Env = append(cmd.Env, options)
			return cmd
		}
	})
}

// testProgram checks each kind of credential. The program prints the text forbidden when it lacks a grant.
func testProgram(t *testing.T, forbidden string, prepare program) {
	aloneAndClustered(t, func(t *testing.T, home, gateway *testbed.Deployment) {
		for name, issue := range kinds {
			l := issue(home, name)
			publish := prepare(t, gateway, l)
			messages := home.Subscribe(home.Admin, "topic:own/"+name, agent.SubscribeOptions{})

			if output, err := publish("own/" + name).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", name, err, output)
			}
			if m := home.Receive(messages); m.From != name || m.Text() != "hello" {
				t.Errorf("%s has sent %q as %q", name, m.Text(), m.From)
			}
			output, _ := publish("own/other").CombinedOutput()
			expectText(t, name, string(output), forbidden)

			rig.Check(t, gateway.Admin.Revoke(home.Ctx, name)) // That gateway then knows at once.
			if output, err := publish("own/" + name).CombinedOutput(); err == nil {
				t.Errorf("%s is let in after its revocation: %s", name, output)
			}
			awaitCause(home, name, "has been revoked")
		}
	})
}

func clusterAuthority(d *testbed.Deployment) (path string) {
	return writePEM(d, "CERTIFICATE", rig.Must(d.Key.CACertificate()).Raw)
}

// files returns the paths of the login's certificate and of its key.
func (l login) files(t testing.TB) (certificate, key string) {
	return writePEM(t, "CERTIFICATE", l.certificate.Leaf.Raw), writePEM(t, "PRIVATE KEY", rig.Must(x509.MarshalPKCS8PrivateKey(l.certificate.PrivateKey)))
}
