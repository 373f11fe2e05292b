package partition

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func save(t *testing.T, content []byte) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	rig.Check(t, os.WriteFile(path, content, 0o600))
	return path
}

// certify makes a certificate that is its own authority, for a server and for a client.
func certify(t *testing.T, host string) (certFile, keyFile string) {
	public, private, _ := ed25519.GenerateKey(nil)
	c := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(host)}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	return save(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: rig.Must(x509.CreateCertificate(rand.Reader, c, c, public, private))})),
		save(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(private))}))
}

// entrust gives a server an operator, and returns the key of an account that has JetStream.
func entrust(t *testing.T, o *server.Options) (account nkeys.KeyPair) {
	operator, resolver := rig.Must(nkeys.CreateOperator()), new(server.MemAccResolver)
	add := func(disk int64) nkeys.KeyPair {
		key := rig.Must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(rig.Must(key.PublicKey()))
		claims.Limits.DiskStorage = disk
		rig.Check(t, resolver.Store(claims.Subject, rig.Must(claims.Encode(operator))))
		return key
	}
	o.TrustedOperators = []*jwt.OperatorClaims{jwt.NewOperatorClaims(rig.Must(operator.PublicKey()))}
	o.AccountResolver, o.SystemAccount = resolver, rig.Must(add(0).PublicKey())
	return add(jwt.NoLimit)
}

// credentials returns the .creds file of a user who may use only these subjects.
func credentials(t *testing.T, account nkeys.KeyPair, subjects ...string) string {
	user := rig.Must(nkeys.CreateUser())
	claims := jwt.NewUserClaims(rig.Must(user.PublicKey()))
	claims.Pub.Allow, claims.Sub.Allow = subjects, subjects
	return save(t, rig.Must(jwt.FormatUserConfig(rig.Must(claims.Encode(account)), rig.Must(user.Seed()))))
}

func TestAClusterRunsOnMutualTLSAndTheSubjectsThatTheManualNames(t *testing.T) {
	t.Parallel()
	var account nkeys.KeyPair
	var certFile, keyFile string
	settings := natsrig.New(t, 1, func(o *server.Options) {
		account = entrust(t, o)
		certFile, keyFile = certify(t, o.Host)
		pair, trusted := rig.Must(tls.LoadX509KeyPair(certFile, keyFile)), x509.NewCertPool()
		trusted.AddCert(pair.Leaf)
		o.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
		o.TLSTimeout, o.AuthTimeout = rig.Timeout.Seconds(), rig.Timeout.Seconds()
	}).Settings(2)
	settings.CAFile, settings.CertFile, settings.CertKeyFile = certFile, certFile, keyFile
	settings.CredentialsFile = credentials(t, account, settings.Name+".>", "_INBOX.>", "$JS.API.>")

	otherCert, otherKey := certify(t, "127.0.0.1")
	for fault, c := range map[string]struct {
		spoil  func(*cluster.Settings)
		remedy string
	}{
		"another authority":   {func(s *cluster.Settings) { s.CAFile = otherCert }, "check cluster.ca-file"},
		"another certificate": {func(s *cluster.Settings) { s.CertFile, s.CertKeyFile = otherCert, otherKey }, "check cluster.ca-file"},
		"no certificate":      {func(s *cluster.Settings) { s.CertFile, s.CertKeyFile = "", "" }, "check cluster.ca-file"},
		"no credentials":      {func(s *cluster.Settings) { s.CredentialsFile = "" }, "or cluster.credentials-file"},
		"another account":     {func(s *cluster.Settings) { s.CredentialsFile = credentials(t, rig.Must(nkeys.CreateAccount())) }, "or cluster.credentials-file"},
	} {
		spoilt, ctx := settings, rig.Context(t)
		c.spoil(&spoilt)
		if _, err := cluster.Connect(ctx, spoilt, nil); err == nil || ctx.Err() != nil || !strings.Contains(err.Error(), c.remedy) {
			t.Errorf("with %s, Connect = %v", fault, err)
		}
	}

	// The second needs a trunk to the first, and then reads its logs.
	first := start(t, settings)
	first.stored(first.enqueue("queue:q", "before", nil))
	second := start(t, settings)
	first.stop()
	second.stored(second.enqueue("queue:q", "after", nil))
}
