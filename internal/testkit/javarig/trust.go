package javarig

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// Trust makes a trust store for a certificate authority with keytool, as docs/java.md tells users to.
// It returns the environment variable that makes a JVM use that store.
func Trust(t testing.TB, authority *x509.Certificate) (variable string) {
	t.Helper()
	const password = "changeit"
	dir := t.TempDir()
	certificate := filepath.Join(dir, "mooring.pem")
	store := filepath.Join(dir, "mooring.p12")
	rig.Check(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw}), 0o600))
	keytool := exec.CommandContext(rig.Context(t), "keytool",
		"-importcert", "-noprompt", "-alias", "mooring", "-file", certificate, "-keystore", store, "-storepass", password)
	if output, err := keytool.CombinedOutput(); err != nil {
		t.Fatalf("keytool: %v: %s", err, output)
	}
	return "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" + store + " -Djavax.net.ssl.trustStorePassword=" + password
}
