package queue

import (
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

const willDelay = 10 * time.Minute

// withFailedDevice runs a test just after the connection of a device with a delayed will has failed. The will goes to queue:wills.
func withFailedDevice(t *testing.T, test func(*fixture, *device)) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.newDevice("fleet/~d")
		d.will = fx.newMessage("queue:wills", &wire.Content{Delay: uint64(willDelay.Milliseconds())})
		d.resume()
		fx.EndWill(d.name, true, func() {})
		d.disconnect()
		d.will = nil
		test(fx, d)
	})
}

func (fx *fixture) expectWillsSent(want int, when string) {
	fx.Helper()
	if got := len(fx.browse("queue:wills")); got != want {
		fx.Fatalf("%s, %d wills have been sent, want %d", when, got, want)
	}
}

func TestASessionsWillWaitsForItsDelay(t *testing.T) {
	withFailedDevice(t, func(fx *fixture, d *device) {
		fx.sleep(willDelay - time.Millisecond)
		fx.expectWillsSent(0, "just before the end of the delay")
		fx.sleep(time.Millisecond)
		fx.expectWillsSent(1, "at the end of the delay")
		fx.expectSessions(true, "after its will", d)
	})
}

func TestResumingASessionCallsItsWillOff(t *testing.T) {
	withFailedDevice(t, func(fx *fixture, d *device) {
		d.resume()
		fx.sleep(2 * willDelay)
		fx.expectWillsSent(0, "after the delay")
	})
}

func TestTheEndOfASessionSendsItsWillAtOnce(t *testing.T) {
	for what, end := range map[string]func(*fixture, *device){
		"a clean start": func(_ *fixture, d *device) { d.connect(false) },
		"an operator":   func(fx *fixture, d *device) { _, _ = fx.ask(fx.Delete, d.ownQueue()) },
	} {
		t.Run(what, func(t *testing.T) {
			withFailedDevice(t, func(fx *fixture, d *device) {
				end(fx, d)
				fx.expectWillsSent(1, "at the session's end")
				fx.sleep(2 * willDelay)
				fx.expectWillsSent(1, "after the delay")
			})
		})
	}
}

// A connection that has outlasted a partition's owner repeats its Join to the next.
func TestARepeatedCleanStartDoesNotSendItsOwnWill(t *testing.T) {
	withSessions(t, nil, func(fx *fixture) {
		d := fx.away("fleet/~d")
		d.will = fx.newMessage("queue:wills", nil)
		d.connect(false)
		fx.restart()
		d.join(false)
		fx.sleep(2 * fx.settings.Grace)
		fx.expectWillsSent(0, "after the grace period")
	})
}
