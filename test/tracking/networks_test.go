package tracking

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/server"
)

func overUDP(s *server.Settings) { s.Devices[0].Network = "udp" }

func (s *site) dialUDP() *tracker {
	s.Helper()
	conn := rig.Must(net.Dial("udp", s.trackers.Addr["line_udp"]))
	s.Cleanup(func() { conn.Close() })
	s.Check(conn.SetDeadline(time.Now().Add(rig.Timeout)))
	return newTracker(s, conn)
}

func (s *site) beep(tracker string) {
	s.Helper()
	_, err := s.trackers.Admin.Request(s.Ctx, tracker, &agent.Message{Type: "beep"})
	s.Check(err)
}

func TestATrackerOverUDPReportsAndFollowsItsNewPort(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		for i := range 2 {
			tracker := s.dialUDP()
			tracker.exchange("login van", "ok")
			tracker.report(withBits(i, device.SOS))
			s.beep(van)
			if got := tracker.read(); got != "beep" {
				s.Errorf("the command is %q", got)
			}
		}
		s.expectEvents("sos")
	}, overUDP)
}

func TestAStrangerOverUDPGetsNoMoreThanItSent(t *testing.T) {
	t.Parallel()
	s := start(t, overUDP)
	tracker := s.dialUDP()
	tracker.write("twice 1234567")
	tracker.exchange("twice 123456", "123456123456")
	s.AwaitMetric(`mooring_devices_faults_total{kind="overrun",protocol="line"}`, 1)

	tracker.exchange("login van", "ok")
	tracker.exchange("twice 1234567", "12345671234567")
}

func TestATrackerOverTLS(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server.Settings) {
		s.Devices[0].TLS = true
		s.Devices[1].TLS = true
	})
	s.keepEvents()
	tracker := newTracker(t, s.DialTLS(s.Addr["line"]))
	tracker.exchange("login van", "ok")
	tracker.report(alarmed(1, device.SOS))
	s.expectResponse("https", "/report?id=van", encode(alarmed(1, device.PowerCut)), http.StatusOK, "ok\n")
	s.expectEvents("sos", "power-cut")

	newTracker(t, s.Dial("line")).write("login van")
	s.AwaitMetric(`mooring_devices_refused_total{protocol="line"}`, 1)
}

// expectResponse posts to the web protocol, and checks the status and a part of the body.
func (s *site) expectResponse(scheme, target, body string, wantStatus int, wantText string) {
	s.Helper()
	client := http.Client{Transport: &http.Transport{TLSClientConfig: s.ClientTLS(), DisableKeepAlives: true}, Timeout: rig.Timeout}
	response, err := client.Post(scheme+"://"+s.trackers.Addr["web"]+target, "text/plain", strings.NewReader(body))
	s.Check(err)
	defer response.Body.Close()
	if text := string(rig.Must(io.ReadAll(response.Body))); response.StatusCode != wantStatus || !strings.Contains(text, wantText) {
		s.Errorf("%s gives %d %q, want %d %q", target, response.StatusCode, text, wantStatus, wantText)
	}
}

func TestATrackerOverHTTPIsOneDeviceFromRequestToRequest(t *testing.T) {
	aloneAndInACluster(t, func(s *site) {
		s.keepEvents()
		s.expectResponse("http", "/report?id=van", encode(withBits(1, device.SOS)), http.StatusOK, "ok\n")
		s.beep("web/van")
		s.expectResponse("http", "/report?id=van", encode(withBits(2, device.SOS)), http.StatusOK, "beep\nok\n")
		s.expectEvents("sos")
	})
}

func TestEachRefusedRequestIsToldWhy(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server.Settings) {
		s.Queues.Declare = []server.Queue{{Name: "durable:archive:all", Topic: name.Positions, MaxMessages: 1}}
	})
	for _, c := range []struct {
		target, body string
		status       int
		text         string
	}{
		{"/report", "", http.StatusBadRequest, "there is no id"},
		{"/report?id=a/b", "", http.StatusBadRequest, "cannot be a device's id"},
		{"/report?id=van&x=%zz", "", http.StatusBadRequest, "escape its values"},
		{"/panic", "", http.StatusBadRequest, "panic"},
		{"/report?id=truck", "", http.StatusForbidden, "add it to the listener's allow"},
		{"/report?id=van", "?", http.StatusBadRequest, "malformed"},
		{"/report?id=van", strings.Repeat("x", 1001), http.StatusRequestEntityTooLarge, "over 1000 bytes"},
		{"/report?id=van", encode(at(1)), http.StatusOK, "ok"},
		{"/report?id=van", encode(at(2)), http.StatusServiceUnavailable, "send it again"},
	} {
		s.expectResponse("http", c.target, c.body, c.status, c.text)
	}
}

func TestAnAddressOutsideTheNetworksHoldsNoHTTPConnection(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server.Settings) { s.Devices[1].Networks = []string{"127.0.0.2"} })
	if n, err := s.Dial("web").Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("read %d bytes, %v; want the connection closed", n, err)
	}
	s.AwaitMetric(`mooring_devices_refused_total{protocol="web"}`, 1)
}
