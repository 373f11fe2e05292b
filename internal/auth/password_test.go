package auth

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

type noRevocations struct{ revocation.Store }

func (noRevocations) Load(context.Context, *revocation.List) error { return nil }

// A stalledRegistry answers no look-up before it is closed.
type stalledRegistry struct {
	closed chan struct{}
	asked  atomic.Int32
}

func (r *stalledRegistry) LookUp(string) (*registrypb.RegistryEntry, *wire.Failure) {
	r.asked.Add(1)
	<-r.closed
	return nil, wire.Fail(wire.Code_CODE_TIMEOUT, "the partition has no owner")
}

func TestLookUpsAreBoundedAndTheirFailureIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := rig.Must(New(t.Context(), token.NewKey(), noRevocations{}))
		registry := &stalledRegistry{closed: make(chan struct{})}
		a.Registry = registry
		a.OnRefusal = func(name, reason string) { t.Errorf("%s is recorded as refused: %s", name, reason) }
		password, _ := NewPassword()
		expectBusy := func() {
			if _, failure := a.Authenticate(Credentials{User: "meter", Password: password}); failure.GetCode() != wire.Code_CODE_BUSY {
				t.Errorf("got %v, want CODE_BUSY", failure)
			}
		}
		var stalled sync.WaitGroup
		for range maxLookUps {
			stalled.Go(expectBusy)
		}
		synctest.Wait()
		expectBusy()
		if asked := registry.asked.Load(); asked != maxLookUps {
			t.Errorf("%d look-ups at once, want %d", asked, maxLookUps)
		}
		door := rig.Must(a.Key.Issue(&wire.Claims{Name: "door"}, time.Now()))
		if _, failure := a.Authenticate(Credentials{User: "meter", Password: door.Text()}); failure != nil {
			t.Errorf("a token is refused meanwhile: %v", failure)
		}

		close(registry.closed)
		stalled.Wait()
		expectBusy()
		if asked := registry.asked.Load(); asked != maxLookUps+1 {
			t.Errorf("after %d look-ups have ended, there are %d in all", maxLookUps, asked)
		}
	})
}
