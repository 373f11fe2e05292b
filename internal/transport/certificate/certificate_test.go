package certificate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/testkit/rig"
)

var quiet = slog.New(slog.DiscardHandler)

// verify checks the certificate that config shows now, as a client that trusts key's authority would.
func verify(t *testing.T, config *tls.Config, key *token.Key, host string) error {
	shown, err := config.GetCertificate(nil)
	rig.Check(t, err)
	leaf, err := x509.ParseCertificate(shown.Certificate[0])
	rig.Check(t, err)
	root, err := key.CACertificate()
	rig.Check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(root)
	_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err
}

func TestTheDefaultVerifiesByNameForYears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := token.NewKey()
		config, err := TLS(Settings{Names: []string{"192.0.2.7"}}, key, quiet, "mq.example.com", "0.0.0.0")
		rig.Check(t, err)
		for range 3 {
			for _, host := range []string{"mq.example.com", "192.0.2.7", "localhost", "127.0.0.1", "::1"} {
				rig.Check(t, verify(t, config, key, host))
			}
			time.Sleep(2 * lifetime)
		}
		if verify(t, config, key, "0.0.0.0") == nil || verify(t, config, token.NewKey(), "localhost") == nil {
			t.Error("it verifies for another name, or under another key")
		}
		first, _ := key.CACertificate()
		if again, _ := key.CACertificate(); !first.Equal(again) {
			t.Error("the authority's certificate changes")
		}
	})
}

func save(t *testing.T, s Settings, key *token.Key, host string) {
	pair, err := key.Certify([]string{host}, time.Now(), time.Now().Add(lifetime))
	rig.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	rig.Check(t, err)
	for path, block := range map[string]*pem.Block{s.File: {Type: "CERTIFICATE", Bytes: pair.Certificate[0]}, s.KeyFile: {Type: "PRIVATE KEY", Bytes: private}} {
		asNotepadSaves := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
		rig.Check(t, os.WriteFile(path, []byte(asNotepadSaves), 0o600))
	}
}

func TestTheOperatorsOwnIsRenewedAndSurvivesABadRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, dir := token.NewKey(), t.TempDir()
		s := Settings{File: filepath.Join(dir, "chain.pem"), KeyFile: filepath.Join(dir, "key.pem")}
		save(t, s, issuer, "old.example.com")
		config, err := TLS(s, token.NewKey(), quiet)
		rig.Check(t, err)

		rig.Check(t, os.WriteFile(s.KeyFile, nil, 0o600))
		time.Sleep(2 * reloadInterval)
		rig.Check(t, verify(t, config, issuer, "old.example.com"))

		save(t, s, issuer, "new.example.com")
		time.Sleep(2 * reloadInterval)
		rig.Check(t, verify(t, config, issuer, "new.example.com"))
	})
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for want, s := range map[string]Settings{
		"go together":      {File: "a"},
		"can read":         {File: "absent", KeyFile: "absent"},
		"both in PEM":      {File: "certificate.go", KeyFile: "certificate.go"},
		"without a scheme": {Names: []string{"https://a"}},
		"its own names":    {File: "a", KeyFile: "b", Names: []string{"c"}},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", s, err, want)
		}
	}
}
