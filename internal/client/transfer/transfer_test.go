package transfer_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/testkit/rig"
)

const size = 200_000

// A trial is a source file, and a folder to copy it into.
type trial struct {
	t       *testing.T
	source  string
	content []byte
	target  transfer.Target
}

func newTrial(t *testing.T, size int) *trial {
	dir, err := os.OpenRoot(t.TempDir())
	rig.Check(t, err)
	t.Cleanup(func() { dir.Close() })
	tr := &trial{t: t, source: filepath.Join(t.TempDir(), "source"), target: transfer.Target{Dir: dir, Name: "copy"}}
	tr.write(1, size)
	return tr
}

func (tr *trial) write(seed byte, size int) {
	tr.content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(tr.content)
	rig.Check(tr.t, os.WriteFile(tr.source, tr.content, 0o700))
}

// A corruptingConn lets a test change each piece of the file that is written to it.
type corruptingConn struct {
	net.Conn
	corrupt func(piece []byte, stream io.Closer)
}

func (s corruptingConn) Write(b []byte) (int, error) {
	if s.corrupt != nil && len(b) > 1000 {
		s.corrupt(b, s)
	}
	return s.Conn.Write(b)
}

// copy returns the sender's result, and the errors of both.
func (tr *trial) copy(corrupt func([]byte, io.Closer)) (transfer.Result, error) {
	near, far := net.Pipe()
	received := make(chan error, 1)
	go func() {
		defer far.Close()
		_, err := transfer.Receive(far, tr.target, nil)
		if err != nil {
			transfer.Refuse(far, err)
		}
		received <- err
	}()
	file, err := transfer.Open(os.OpenFile, tr.source)
	rig.Check(tr.t, err)
	defer file.Close()
	result, err := transfer.Send(corruptingConn{near, corrupt}, file, nil)
	near.Close()
	return result, errors.Join(err, <-received)
}

func (tr *trial) wantIntact(resumed int64) {
	tr.t.Helper()
	result, err := tr.copy(nil)
	rig.Check(tr.t, err)
	got, err := tr.target.Dir.ReadFile(tr.target.Name)
	sum := sha256.Sum256(tr.content)
	if err != nil || !bytes.Equal(got, tr.content) || !bytes.Equal(result.SHA256, sum[:]) || result.Resumed != resumed {
		tr.t.Fatalf("got %d bytes, %v, %+v; want all %d, resumed at %d", len(got), err, result, len(tr.content), resumed)
	}
	if left, _ := os.ReadDir(tr.target.Dir.Name()); len(left) != 1 {
		tr.t.Fatalf("the folder holds %v", left)
	}
}

func (tr *trial) wantFailure(words string, corrupt func([]byte, io.Closer)) {
	tr.t.Helper()
	before, _ := tr.target.Dir.ReadFile(tr.target.Name)
	if _, err := tr.copy(corrupt); err == nil || !strings.Contains(err.Error(), words) {
		tr.t.Fatalf("got error %v, want one with %q", err, words)
	}
	if after, _ := tr.target.Dir.ReadFile(tr.target.Name); !bytes.Equal(before, after) {
		tr.t.Fatal("a failed copy changed the target")
	}
}

// cut ends a copy after two pieces, and returns their size.
func (tr *trial) cut() (delivered int64) {
	pieces := 0
	tr.wantFailure("stopped before the end", func(piece []byte, stream io.Closer) {
		pieces++
		if pieces > 2 {
			stream.Close()
		} else {
			delivered += int64(len(piece))
		}
	})
	return delivered
}

func TestFilesArriveIntact(t *testing.T) {
	for _, size := range []int{0, 1, size} {
		tr := newTrial(t, size)
		tr.target.Name = strings.Repeat("é", 127)
		tr.wantIntact(0)
	}
}

func TestPermissionsAreTheSourcesUnlessTheTargetHasItsOwn(t *testing.T) {
	tr := newTrial(t, 1)
	for _, want := range []os.FileMode{0o700, 0o440} {
		tr.wantIntact(0)
		if info, _ := tr.target.Dir.Stat("copy"); info.Mode() != want {
			t.Errorf("mode %v, want %v", info.Mode(), want)
		}
		rig.Check(t, tr.target.Dir.Chmod("copy", 0o440))
	}
}

func TestACutCopyResumes(t *testing.T) {
	tr := newTrial(t, size)
	rig.Check(t, tr.target.Dir.WriteFile("copy", []byte("older"), 0o600))
	tr.wantIntact(tr.cut() + tr.cut())
}

func TestAnotherFilesBeginningIsNotResumed(t *testing.T) {
	for _, newSize := range []int{size, 10, 0} {
		tr := newTrial(t, size)
		tr.cut()
		tr.write(2, newSize)
		tr.wantIntact(0)
	}
}

func TestDamageIsNoticedAndDiscarded(t *testing.T) {
	tr := newTrial(t, size)
	file, err := os.Open(tr.source)
	rig.Check(t, err)
	defer file.Close()
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = transfer.Send(near, file, nil) }()
	_, err = transfer.Receive(flipping{far}, tr.target, nil)
	if left, _ := os.ReadDir(tr.target.Dir.Name()); err == nil || !strings.Contains(err.Error(), "checksum") || len(left) > 0 {
		t.Fatalf("got error %v, and %v is left", err, left)
	}
}

type flipping struct{ net.Conn }

func (f flipping) Read(b []byte) (int, error) {
	n, err := f.Conn.Read(b)
	if n > 1000 {
		b[0] ^= 1
	}
	return n, err
}

func TestASourceMayGrowButNotChange(t *testing.T) {
	tr := newTrial(t, size)
	long := func() { rig.Check(t, os.Chtimes(tr.source, longAgo, longAgo)) }
	long()
	_, err := tr.copy(func([]byte, io.Closer) { rig.Check(t, os.Truncate(tr.source, 2*size)) })
	rig.Check(t, err)
	for _, newSize := range []int{size, 10} {
		tr.write(1, size)
		long()
		tr.wantFailure("changed while", func([]byte, io.Closer) { tr.write(2, newSize) })
	}
}

var longAgo = time.Unix(1e9, 0)

func TestTwoCopiesDoNotWriteOneFile(t *testing.T) {
	tr := newTrial(t, size)
	_, err := tr.copy(func([]byte, io.Closer) { tr.wantFailure("another copy", nil) })
	rig.Check(t, err)
}

func TestUnfitTargetsAreRefused(t *testing.T) {
	tr := newTrial(t, size)
	tr.target.MaxSize = size - 1
	tr.wantFailure("limit 199999", nil)
	tr.target.MaxSize = size
	rig.Check(t, tr.target.Dir.Symlink("elsewhere", "copy"))
	tr.wantFailure("regular file", nil)
}
