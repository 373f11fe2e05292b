package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mooring/mooring/internal/testkit/browser"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/transport/certificate"
)

// A page cannot see whether its browser was asked, so the test takes the handshake itself.
func TestChromiumIsNotAskedForACertificate(t *testing.T) {
	t.Parallel()
	pages := httptest.NewServer(http.FileServer(http.Dir(t.TempDir())))
	defer pages.Close()
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	page := browser.Open(t)
	page.Go(pages.URL)
	browser.Eval[string](page, `(window.socket = new WebSocket("wss://`+listener.Addr().String()+`", "mqtt")).url`)
	conn := rig.Must(listener.Accept())
	defer conn.Close()

	notAsking := new(tls.Config)
	var chosen *tls.Config
	observer := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (_ *tls.Config, err error) {
		chosen, err = certificate.AskClients(notAsking, x509.NewCertPool()).GetConfigForClient(hello)
		return chosen, err
	}}
	_ = tls.Server(conn, observer).HandshakeContext(rig.Context(t)) // It fails for want of a server certificate.
	if chosen != notAsking {
		t.Error("Chromium is asked for a certificate")
	}
}
