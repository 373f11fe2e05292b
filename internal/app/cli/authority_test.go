package cli

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
)

func TestTheAuthorityVerifiesTheSTOMPPort(t *testing.T) {
	sh, server := up(t, "--stomp.listen", "0", "--certificate.names", "mq.example.com")
	roots := x509.NewCertPool()
	if printed := sh.run(0, "authority").stdout.String(); !roots.AppendCertsFromPEM([]byte(printed)) {
		t.Fatalf("no certificate in %q", printed)
	}
	conn, err := tls.Dial("tcp", server.address("stomp"), &tls.Config{RootCAs: roots, ServerName: "mq.example.com"})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	sh.elsewhere().run(2, "authority").says("no cluster key")
}
