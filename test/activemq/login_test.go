package activemq

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// The rig's broker has no TLS and takes any password, so a relay in front of it adds both.
func testTLSAndPassword(t *testing.T, source *source) {
	s := newScene(t, source)
	const password = "s3cret é"
	config, caFile := selfSigned(t)
	address := s.relay(config, func(cmd command.Command, importer net.Conn) bool {
		login, isLogin := cmd.(*command.ConnectionInfo)
		if !isLogin || login.User == "admin" && login.Password == password {
			return true
		}
		refusal := &command.Exception{Class: "java.lang.SecurityException", Text: "User name or password is invalid."}
		_, _ = importer.Write(command.Append(nil, &command.Response{To: login.CommandID, Exception: refusal})) // The exit status shows that it arrived.
		return false
	})
	url := "ssl://" + address
	passwordFile := filepath.Join(t.TempDir(), "password")
	s.Check(os.WriteFile(passwordFile, []byte(password+"\r\n"), 0o600))
	ids := s.order("texts", "secured", 2)

	s.start(url, "secured").exits(1).says("--ca-file")
	s.start("tcp://"+address, "secured").exits(1).says("does not answer in OpenWire")
	s.start("ssl://"+source.address, "secured").exits(1).says("use a tcp: URL")
	s.start(url, "secured", "--ca-file", caFile, "--user", "admin", "--password", "wrong").exits(5).says("check --user and the password")
	s.expectSplit("secured", ids, 0)

	s.start(url, "secured", "--ca-file", caFile, "--user", "admin", "--password-file", passwordFile).exits(0)
	s.expectMoved("secured", ids)
	s.env = []string{"ACTIVEMQ_PASSWORD=" + password}
	s.start(url, "secured", "--ca-file", caFile, "--user", "admin").exits(0)
}

// selfSigned returns the TLS settings of a server on loopback, and a file with its certificate.
func selfSigned(t *testing.T) (_ *tls.Config, file string) {
	key := rig.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := rig.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	file = filepath.Join(t.TempDir(), "broker.pem")
	rig.Check(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}, file
}
