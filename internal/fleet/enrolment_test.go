package fleet

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/internal/testkit/pipes"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A fixture is one Partition with its queues, and a Directory that leads to it.
type fixture struct {
	*testing.T
	*Directory
	settings  Settings
	store     *faultyStore
	engine    *queue.Engine
	partition *Partition
	stop      func()
}

type faultyStore struct {
	pipes.MapStore
	full, broken error
}

func (s *faultyStore) CheckSpace() error { return s.full }

func (s *faultyStore) Commit(writes []queue.Write, sync bool) error {
	if s.broken != nil {
		return s.broken
	}
	return s.MapStore.Commit(writes, sync)
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, settings: DefaultSettings(), store: new(faultyStore), stop: func() {}}
		f.Directory = NewDirectory(t.Context(), f)
		f.restart()
		defer func() { f.stop() }()
		test(f)
	})
}

func (f *fixture) restart() {
	f.stop()
	engine := rig.Must(queue.Open(queue.DefaultSettings(), f.store, func(*queue.Message) {}, nil))
	partition := rig.Must(NewHost(f.settings, slog.New(slog.DiscardHandler), nil).Open(f.store, engine, 1))
	stopEngine := await.Start(func(ctx context.Context) { _ = engine.Run(ctx) })
	stopPartition := await.Start(func(ctx context.Context) { _ = partition.Run(ctx) })
	f.engine, f.partition = engine, partition
	f.stop = func() {
		stopPartition()
		stopEngine()
	}
}

func (f *fixture) PartitionOf(string) int       { return 0 }
func (f *fixture) CheckUpgraded() *wire.Failure { return nil }

func (f *fixture) CallPartition(call *registrypb.RegistryCall, answer AnswerFunc) {
	f.partition.Call(call, answer)
}

func (f *fixture) expect(what string, failure *wire.Failure, want wire.Code) {
	f.Helper()
	if failure.GetCode() != want {
		f.Errorf("%s: %v, want %v", what, failure, want)
	}
}

func (f *fixture) claim(secret string, lasting bool, want wire.Code) *registrypb.NameClaim {
	f.Helper()
	claim, failure := f.Claim("door", &registrypb.NameClaim{SecretHash: []byte(secret), Lasting: lasting, Issued: time.Now().UnixMilli()})
	f.expect("the claim of "+secret, failure, want)
	return claim
}

func (f *fixture) confirm(secret string, want wire.Code) {
	f.Helper()
	f.expect("the confirmation of "+secret, f.Confirm("door", &registrypb.NameClaim{SecretHash: []byte(secret)}), want)
}

const (
	ok        = wire.Code_CODE_UNSPECIFIED
	busy      = wire.Code_CODE_BUSY
	forbidden = wire.Code_CODE_FORBIDDEN
)

func TestALostAnswerIsGivenAgainEvenAfterARestart(t *testing.T) {
	withFixture(t, func(f *fixture) {
		first := f.claim("own", false, ok)
		time.Sleep(time.Minute)
		f.restart()
		if again := f.claim("own", false, ok); again.Issued != first.Issued || again.Superseded != 0 {
			t.Errorf("the claim %v became %v", first, again)
		}
		f.claim("rival", false, busy)
		f.confirm("rival", forbidden)
		f.confirm("own", ok)
		f.confirm("own", ok)
		time.Sleep(time.Hour)
		f.restart()
		f.claim("rival", false, forbidden)
		f.claim("own", false, forbidden)
	})
}

func TestATerminalThatCrashedBeforeSavingEnrolsAgain(t *testing.T) {
	withFixture(t, func(f *fixture) {
		lost := f.claim("before the crash", false, ok)
		f.claim("after the crash", false, busy)
		time.Sleep(claimHold)
		if again := f.claim("after the crash", false, ok); again.Superseded != lost.Issued || again.Issued <= lost.Issued {
			t.Errorf("the claim %v does not supersede %v", again, lost)
		}
		f.confirm("before the crash", forbidden)
		f.partition.Table.Connected(time.Now(), "door", "the superseded token's address", 0)
		f.claim("after the crash", false, ok)
	})
}

func TestALastingSecretHoldsTheNameForGood(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.claim("own", true, ok)
		time.Sleep(time.Hour)
		f.claim("rival", true, forbidden)
		f.claim("own", true, ok)
	})
}

func TestTheFirstConnectionConfirmsAClaim(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.claim("own", false, ok)
		f.partition.Table.Connected(time.Now(), "door", "address", 0)
		time.Sleep(time.Minute)
		f.restart()
		f.claim("rival", false, forbidden)
	})
}

func TestEachNameCountsOnceAgainstItsOwnToken(t *testing.T) {
	withFixture(t, func(f *fixture) {
		factory := &wire.Claims{Name: "factory", Issued: 1, Enrolment: &wire.Enrolment{Limit: 2}}
		for _, name := range []string{"a", "a", "b", "a"} {
			f.expect(name, f.Use(factory, name), ok)
			f.restart()
		}
		f.expect("a third name", f.Use(factory, "c"), forbidden)
		factory.Issued = 2
		f.expect("a new token", f.Use(factory, "c"), ok)
	})
}

func TestAFullDiskRefusesNewNamesAndStillRemovesOldOnes(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.expect("before", f.Take("old", nil), ok)
		f.store.full = errors.New("the disk is full")
		f.claim("own", false, wire.Code_CODE_DISK_FULL)
		_, failure := f.Register(&wire.RegistryChange{Registrations: []*wire.Registration{{Name: "new"}}}, "admin")
		f.expect("register", failure, wire.Code_CODE_DISK_FULL)
		f.expect("unregister", f.Unregister("old"), ok)
		f.expect("erase", f.Erase("old"), ok)
	})
}

func TestNoCallSucceedsThatTheStoreHasFailed(t *testing.T) {
	withFixture(t, func(f *fixture) {
		synctest.Wait()
		f.store.broken = errors.New("the disk has gone")
		f.claim("own", false, busy)
		if f.partition.Table.Counts(nil, nil).Registered != 0 {
			t.Error("the name counts as registered")
		}
	})
}
