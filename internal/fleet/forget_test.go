package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/pkg/wire"
)

// visit has each name connect and leave, a second after the one before.
func (f *fixture) visit(names ...string) {
	for _, name := range names {
		f.engine.Join(queue.ClientOptions{Client: name + "/~1", Mailbox: true, Sole: true, Sink: func([]byte) {}})
		f.partition.Table.Connected(time.Now(), name, "address", 0)
		f.partition.Table.Disconnected(time.Now(), name, "it left", 0)
		f.engine.Leave(name+"/~1", true)
		time.Sleep(time.Second)
	}
}

func (f *fixture) send(to string) *wire.Failure {
	m, _ := queue.NewMessage("sender", to, "id", nil, time.Now())
	done := make(chan *wire.Failure, 1)
	f.engine.Enqueue(&queue.Batch{Messages: []*queue.Message{m}}, func(failure *wire.Failure) { done <- failure })
	return <-done
}

func (f *fixture) expectKnown(want ...string) {
	f.Helper()
	var got []string
	for _, t := range f.partition.Table.Who(time.Now(), new(wire.WhoQuery)).Terminals {
		got = append(got, t.Name)
	}
	if !slices.Equal(got, want) {
		f.Errorf("the known names are %v, want %v", got, want)
	}
}

func TestANameIsForgottenUnlessItIsRegisteredOrHoldsMail(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.settings.ForgetAfter = time.Hour
		f.restart()
		f.visit("gone", "mail", "registered")
		f.expect("mail", f.send("mail"), ok)
		f.expect("take", f.Take("registered", nil), ok)
		time.Sleep(59 * time.Minute)
		f.visit("recent")
		f.expectKnown("gone", "mail", "recent", "registered")
		time.Sleep(3 * time.Minute)
		f.restart()
		f.expectKnown("mail", "recent", "registered")
		f.expect("a send to the forgotten name", f.send("gone"), wire.Code_CODE_NOBODY)

		time.Sleep(59 * time.Minute) // A gateway that has just started forgets nobody for having been away.
		f.expectKnown("mail", "recent", "registered")
		time.Sleep(3 * time.Minute)
		f.expectKnown("mail", "registered")
	})
}

func TestBeyondTheLimitTheLongestAbsentAreForgotten(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.settings.MaxUnregistered = 3
		f.restart()
		f.visit("a-mail")
		f.expect("mail", f.send("a-mail"), ok)
		f.visit("e", "d", "c", "b")
		time.Sleep(ageInterval)
		f.expectKnown("a-mail", "b", "c")
	})
}
