package stomp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/frontend/stomp/frame"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	fastestBeat = 100 * time.Millisecond
	// beatSlack is added to two missed heart-beats before a client counts as dead.
	beatSlack = time.Second
)

var noCommonVersion = badFrame("this server speaks STOMP 1.1 and 1.2; name one in the header accept-version")

func (s *session) onConnect(f *frame.Frame) *wire.Failure {
	offered := strings.Split(strings.ReplaceAll(f.Get("accept-version"), " ", ""), ",")
	version := frame.V12
	if !slices.Contains(offered, string(version)) {
		version = frame.V11
	}
	if !slices.Contains(offered, string(version)) {
		return noCommonVersion
	}
	if failure := s.pulse.agree(f.Get("heart-beat")); failure != nil {
		return failure
	}
	if f.Get("passcode") == "" {
		return wire.Fail(wire.Code_CODE_REFUSED, "CONNECT needs the header passcode; give the token that `mooring token` prints")
	}
	claims, instance, failure := s.guest.Admit(f.Get("passcode"))
	if failure != nil {
		return failure
	}
	if s.pulse.in > 0 {
		// Its heart-beats show that it lives, and probes would cut a client that sleeps between them.
		socket.SetKeepAlive(s.line.Conn, false)
	}
	s.claims, s.instance = claims, instance
	s.names, s.parser.Version = namesOf(instance), version
	s.subs = subscriptions{
		clientID: f.Get("client-id"), livePrefix: strings.TrimPrefix(instance, name.InstancePrefix(claims.Name)) + "-live-",
		byID: make(map[string]*subscription), byNumber: make(map[uint64]*subscription),
	}
	return nil
}

func (s *session) onWelcome(welcome *wire.Welcome) {
	s.window, s.parser.MaxHead, s.parser.MaxBody = int(welcome.Window), wire.MaxHeaders, int(welcome.MaxBody)
	s.door.connections.WithLabelValues(s.line.transport.label()).Inc()
	connected := (&frame.Frame{Command: "CONNECTED"}).Add("version", string(s.parser.Version)).Add("server", "Mooring").Add("session", welcome.Name).
		Add("heart-beat", fmt.Sprintf("%d,%d", s.pulse.out.Milliseconds(), s.pulse.in.Milliseconds()))
	s.line.queue(connected, frame.Unagreed)
	s.pulse.sent, s.pulse.heard, s.pulse.probeEvery = s.now, s.now, time.Duration(welcome.PingEvery)*time.Millisecond
}

// A pulse is the heart-beats of both directions.
type pulse struct {
	in, out     time.Duration // 0 for none
	heard, sent time.Time
	alarm       time.Time
	timer       *time.Timer
	probeEvery  time.Duration
	probeAt     time.Time // zero unless it has been paused since the last look
}

// agree takes what the client asks for, but nothing faster than fastestBeat.
func (p *pulse) agree(header string) *wire.Failure {
	if header == "" {
		return nil
	}
	can, wants, _ := strings.Cut(header, ",")
	for into, text := range map[*time.Duration]string{&p.in: can, &p.out: wants} {
		ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if err != nil {
			return badFrame("heart-beat is %.40q; give two numbers of milliseconds, such as 10000,10000", header)
		}
		if ms > 0 {
			*into = max(time.Duration(ms)*time.Millisecond, fastestBeat)
		}
	}
	return nil
}

func (p *pulse) stop() {
	if p.timer != nil {
		p.timer.Stop()
	}
}

// probe sends a line's end, which may follow any frame, to a client that has long been paused.
// Its socket is not read, so only a write can find that it has died.
func (s *session) probe() {
	p := &s.pulse
	if p.probeAt.IsZero() || s.now.Before(p.probeAt) {
		return
	}
	p.probeAt = (time.Time{})
	if s.paused && s.line.backlog() == 0 && s.now.Sub(s.pausedAt) >= p.probeEvery {
		s.write(nil)
	}
}

// checkPulse beats if that is due, and sets the alarm for the next look. The writing of
// CONNECTED brings the first.
func (s *session) checkPulse() error {
	p := &s.pulse
	if s.window == 0 || p.in+p.out == 0 || time.Now().Before(p.alarm) { // s.now may be from before the timer rang
		return nil
	}
	wait := time.Hour
	if p.in > 0 {
		if s.paused { // its silence is our doing
			p.heard = s.now
		}
		patience := 2*p.in + beatSlack
		wait = patience - s.now.Sub(p.heard)
		if wait <= 0 {
			return wire.Fail(wire.Code_CODE_IDLE, "it sent nothing for %v, though it promised a heart-beat every %v", patience, p.in)
		}
	}
	if p.out > 0 {
		early := p.out / 2 // many clients allow no margin
		if s.now.Sub(p.sent) >= early {
			s.write(nil)
		}
		wait = min(wait, early-s.now.Sub(p.sent))
	}
	p.stop()
	p.alarm, p.timer = s.now.Add(wait), time.AfterFunc(wait, s.guest.Nudge)
	return nil
}
