package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// A testLog is one log on three servers.
type testLog struct {
	testing.TB
	ctx      context.Context
	servers  *natsrig.Servers
	settings cluster.Settings
	scratch  *store.Scratch
}

func newTestLog(t testing.TB) *testLog {
	y := &testLog{TB: t, ctx: rig.Context(t), servers: natsrig.New(t, 3)}
	var err error
	y.settings = y.servers.Settings(1)
	y.scratch, err = store.OpenScratch(store.Options{Dir: t.TempDir()})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, y.scratch.Close()) })
	return y
}

// read returns a new gateway's Journal, caught up. It reaches NATS by the addresses, if any.
func (y *testLog) read(addresses ...string) *Journal {
	settings := y.settings
	if addresses != nil {
		settings.NATS = addresses
	}
	j := Open(natsrig.Join(y, settings), 0, y.scratch.Section())
	rig.Eventually(y, "it has caught up", func() bool { return j.Load(y.ctx) == nil })
	return j
}

func (y *testLog) claim(j *Journal) *Journal {
	y.Helper()
	_, err := j.Claim(y.ctx)
	rig.Check(y, err)
	return j
}

func (y *testLog) stream(j *Journal) (stream jetstream.Stream) {
	rig.Eventually(y, "the stream answers", func() bool {
		var err error
		stream, err = j.lookUp(y.ctx)
		return err == nil
	})
	return stream
}

func (y *testLog) expect(j *Journal, want map[string]string) {
	y.Helper()
	got := make(map[string]string)
	rig.Check(y, j.Scan(nil, nil, func(key, value []byte) bool {
		got[string(key)] = string(value)
		return true
	}))
	if !maps.Equal(got, want) {
		y.Fatalf("it has the keys %.20q, want %.20q, or their values differ", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

func set(j *Journal, key, value string) error {
	return j.Commit([]queue.Write{{Key: []byte(key), Value: []byte(value)}}, true)
}

func TestAPausedOwnerIsFenced(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	paused := y.claim(y.read())
	late := y.read()
	rig.Check(t, set(paused, "acknowledged", "1"))
	if _, err := late.Claim(y.ctx); !errors.Is(err, ErrFenced) {
		t.Fatalf("a claim by one who has not read the last commit: %v", err)
	}
	rig.Check(t, late.Load(y.ctx))
	if late.Owner() != paused.node.ID {
		t.Errorf("the owner is %q, want %q", late.Owner(), paused.node.ID)
	}
	nextOwner := y.claim(late)

	// It wakes, and knows nothing of that.
	for _, err := range []error{set(paused, "stale", "1"), set(paused, "stale", "2"), paused.Release()} {
		if !errors.Is(err, ErrFenced) {
			t.Fatalf("a write after the take-over: %v", err)
		}
	}
	y.expect(paused, map[string]string{"acknowledged": "1"})
	rig.Check(t, errors.Join(set(nextOwner, "new", "1"), nextOwner.Release()))
	third := y.read()
	y.expect(third, map[string]string{"acknowledged": "1", "new": "1"})
	if third.Owner() != "" || set(nextOwner, "late", "1") == nil {
		t.Errorf("after a release, the owner is %q or can still write", third.Owner())
	}
}

func TestALargeCommitIsWholeOrAbsent(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	j, large := y.claim(y.read()), strings.Repeat("0123456789", 3*maxFragment/10)
	rig.Check(t, set(j, "large", large))

	torn := appendWrite(appendWrite(nil, queue.Write{Key: []byte("large"), Delete: true}), queue.Write{Key: []byte("torn"), Value: []byte(large)})
	rig.Check(t, errors.Join(j.append(flagFirst, torn[:maxFragment]), j.append(0, torn[maxFragment:2*maxFragment])))
	rig.Check(t, set(y.claim(y.read()), "next", "1"))
	y.expect(y.read(), map[string]string{"large": large, "next": "1"})
}

func TestACommitWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	proxy := rig.NewProxy(t, y.settings.NATS[0])
	j, watcher, done := y.claim(y.read(proxy.Addr())), y.read(), make(chan error)
	for i, takenOver := range []bool{false, true} {
		key := fmt.Sprint(i)
		proxy.Stall()
		go func() { done <- set(j, key, "x") }()
		rig.Eventually(t, "the record is in the log", func() bool {
			_ = watcher.Load(y.ctx) // it is asked again
			value, _ := watcher.Get([]byte(key))
			return value != nil
		})
		if takenOver { // the nextOwner has it, so it may still be acknowledged
			y.claim(watcher)
		}
		proxy.Cut()
		rig.Check(t, rig.Next(t, done))
	}
	if err := set(j, "2", "x"); !errors.Is(err, ErrFenced) {
		t.Errorf("the next commit: %v", err)
	}
	if n := y.stream(watcher).CachedInfo().State.Msgs; n != 4 {
		t.Errorf("%d records, want two claims and two commits", n)
	}
}

func TestCommitsOutliveTheStreamsLeader(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	j, want := y.claim(y.read()), make(map[string]string)
	for i := range 20 {
		if i == 10 {
			y.servers.Stop(int(y.stream(j).CachedInfo().Cluster.Leader[1] - '0'))
		}
		want[fmt.Sprint(i)] = "x"
		rig.Check(t, set(j, fmt.Sprint(i), "x"))
	}
	y.expect(y.read(), want)
}

func TestTheLogFollowsTheStateAndNotTheHistory(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	random, want := rand.New(rand.NewPCG(1, 2)), make(map[string]string)
	var overtaken *Journal
	for round := range 4 { // each owner is stopped wherever its compaction happens to be
		j := y.claim(y.read())
		y.expect(j, want)
		ctx, stop := context.WithCancel(y.ctx)
		done := make(chan error)
		go func() { done <- j.Compact(ctx) }()
		for i := range 60 {
			var writes []queue.Write
			for range 16 {
				key, value := fmt.Sprint(random.IntN(100)), strings.Repeat(fmt.Sprint(round, i, " "), random.IntN(4000))
				want[key] = value
				if random.IntN(3) == 0 {
					delete(want, key)
				}
				_, kept := want[key]
				writes = append(writes, queue.Write{Key: []byte(key), Value: []byte(value), Delete: !kept})
			}
			rig.Check(t, j.Commit(writes, true))
		}
		if round == 0 {
			overtaken = y.read()
		}
		if round == 3 { // about 30 MiB have been written, of which under 1 are left
			rig.Eventually(t, "the log is short", func() bool { return y.stream(j).CachedInfo().State.Bytes < 2*slack })
		}
		stop()
		rig.Check(t, <-done)
	}
	rig.Check(t, overtaken.Load(y.ctx))
	y.expect(overtaken, want)
	y.expect(y.read(), want)
}

func TestARewriteEndsThoughLargeCommitsKeepAddingKeys(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	j, value := y.claim(y.read()), strings.Repeat("x", minSlice)
	for i := range 4 {
		rig.Check(t, set(j, fmt.Sprintf("%03d", i), value))
	}
	for at, next := (progress{[]byte{}, j.Size()}), 4; at.key != nil; next += 2 {
		if next > 20 {
			t.Fatalf("it has come to %q, and the commits to %d", at.key, next)
		}
		rig.Check(t, errors.Join(set(j, fmt.Sprintf("%03d", next), value), set(j, fmt.Sprintf("%03d", next+1), value), j.rewriteSlice(&at)))
	}
}

func TestThereIsNoRoomPastHalfOfTheStorage(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	y.settings.Storage, y.settings.Lease = 4<<20, time.Second
	j := y.claim(y.read())
	rig.Check(t, errors.Join(j.CheckSpace(), set(j, "a", strings.Repeat("x", 3<<20))))
	rig.Eventually(t, "there is no room", func() bool { return j.CheckSpace() != nil })
	rig.Check(t, errors.Join(j.Commit([]queue.Write{{Key: []byte("a"), Delete: true}}, true), j.rewrite(y.ctx)))
	rig.Eventually(t, "there is room again", func() bool { return j.CheckSpace() == nil })
}

func TestALogThatLacksItsStartIsRefused(t *testing.T) {
	t.Parallel()
	y := newTestLog(t)
	j := y.claim(y.read())
	rig.Check(t, errors.Join(set(j, "a", "1"), set(j, "b", "1")))
	for _, options := range [][]jetstream.StreamPurgeOpt{{jetstream.WithPurgeKeep(1)}, nil} {
		rig.Check(t, y.stream(j).Purge(y.ctx, options...))
		rig.Eventually(t, "every replica is purged", func() bool {
			return errors.Is(Open(j.node, 0, y.scratch.Section()).Load(y.ctx), errDamaged)
		})
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(record{flagFirst | flagLast, strings.Repeat("N", cluster.IDSize), 7, appendWrite(nil, queue.Write{Key: []byte("k"), Value: []byte("v")})}.append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRecord(data)
		if err != nil {
			return
		}
		writes, _ := parseWrites(r.fragment)
		var encoded []byte
		for _, w := range writes {
			encoded = appendWrite(encoded, w)
		}
		if again, err := parseWrites(encoded); err != nil || !reflect.DeepEqual(again, writes) || !bytes.Equal(r.append(nil), data) {
			t.Errorf("%x does not survive a round trip: %v", data, err)
		}
	})
}
