//go:build unix

package share_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mooring/mooring/internal/client/share"
	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/wire"
)

// A caller is both ends of a peer connection, whose streams are TCP connections.
type caller struct {
	name     string
	listener net.Listener
}

func (c caller) Name() string                                   { return c.name }
func (c caller) Close()                                         { c.listener.Close() }
func (c caller) AcceptStream(context.Context) (net.Conn, error) { return c.listener.Accept() }
func (c caller) OpenStream(context.Context) (net.Conn, error) {
	return net.Dial("tcp", c.listener.Addr().String())
}

func call(t *testing.T, server *share.Server, name string) caller {
	c := caller{name, rig.Must(net.Listen("tcp", "127.0.0.1:0"))}
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context(), c) })
	t.Cleanup(func() {
		c.Close()
		serving.Wait()
	})
	return c
}

// offer returns a server of the folders "pub" and "in", and the folder that holds them and a secret.
func offer(t *testing.T) (*share.Server, string) {
	top := t.TempDir()
	server := &share.Server{Allow: []string{"ops-*"}, Folders: make(map[string]share.Folder)}
	err := os.WriteFile(top+"/secret", []byte("secret"), 0o600)
	for _, name := range []string{"pub", "in"} {
		dir := filepath.Join(top, name)
		err = errors.Join(err, os.MkdirAll(dir+"/sub", 0o700), os.WriteFile(dir+"/file", []byte("offered"), 0o600),
			os.Symlink("../secret", dir+"/relative"), os.Symlink(top+"/secret", dir+"/absolute"), os.Symlink("..", dir+"/up"),
			os.Symlink("../new", dir+"/dangling"), os.Symlink("../file", dir+"/sub/within"), syscall.Mkfifo(dir+"/pipe", 0o600))
		root := rig.Must(os.OpenRoot(dir))
		t.Cleanup(func() { root.Close() })
		server.Folders[name] = share.Folder{Root: root, Writable: name == "in"}
	}
	return rig.Must(server, err), top
}

func get(t *testing.T, c caller, remote string) (string, error) {
	dir := rig.Must(os.OpenRoot(t.TempDir()))
	defer dir.Close()
	_, err := share.Get(t.Context(), c, remote, transfer.Target{Dir: dir, Name: "got"}, nil)
	got, _ := dir.ReadFile("got")
	return string(got), err
}

func put(t *testing.T, c caller, remote string, progress transfer.Progress) (string, error) {
	source := filepath.Join(t.TempDir(), "upload")
	file := rig.Must(os.Open(rig.Must(source, os.WriteFile(source, []byte("uploaded"), 0o600))))
	defer file.Close()
	stored, _, err := share.Put(t.Context(), c, file, remote, progress)
	return stored, err
}

func isForbidden(err error) bool {
	failure, _ := errors.AsType[*wire.Failure](err)
	return failure.GetCode() == wire.Code_CODE_FORBIDDEN
}

func TestFilesGoBothWays(t *testing.T) {
	server, top := offer(t)
	c := call(t, server, "ops-1/~00000000000000ff")
	for _, remote := range []string{"pub/file", "/pub//file", "pub/sub/../file", "pub/sub/within", "in/file"} {
		if got, err := get(t, c, remote); got != "offered" {
			t.Errorf("get %s: %q, %v", remote, got, err)
		}
	}
	for remote, want := range map[string]string{"in": "in/upload", "in/sub/": "in/sub/upload", "in/sub/new": "in/sub/new", "in/file": "in/file"} {
		stored, err := put(t, c, remote, nil)
		if got, _ := os.ReadFile(filepath.Join(top, want)); stored != want || string(got) != "uploaded" {
			t.Errorf("put %s: %q at %s, %v", remote, got, stored, err)
		}
	}
}

func TestNothingLeavesTheOfferedFolder(t *testing.T) {
	server, top := offer(t)
	c := call(t, server, "ops-1")
	tree := func() (all []string) {
		_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
			all = append(all, path)
			return nil
		})
		return append(all, string(rig.Must(os.ReadFile(top+"/secret"))), string(rig.Must(os.ReadFile(top+"/pub/file"))))
	}
	before := tree()
	for _, remote := range []string{
		"", "secret", "../secret", top + "/secret", "in/..", "in/../secret", "in/sub/../../secret", "in/../pub/file",
		"in/relative", "in/absolute", "in/dangling", "in/up/", "in/up/secret", "in/up/pub/file",
	} {
		if got, err := get(t, c, remote); !isForbidden(err) {
			t.Errorf("get %s: %q, %v", remote, got, err)
		}
		if _, err := put(t, c, remote, nil); err == nil {
			t.Errorf("put %s succeeded", remote)
		}
	}
	for _, name := range []string{"../secret", "..", "", "sub/x", top + "/secret"} {
		stream := rig.Must(c.OpenStream(t.Context()))
		_ = transfer.Write(stream, &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Put{Put: "in/"}, Name: name})
		if _, err := transfer.ReadStep(stream); !isForbidden(err) {
			t.Errorf("put under the name %q: %v", name, err)
		}
		stream.Close()
	}
	if _, err := put(t, c, "pub/file", nil); !isForbidden(err) {
		t.Errorf("put into a folder for reading: %v", err)
	}
	if after := tree(); !slices.Equal(before, after) {
		t.Errorf("the files changed from %q to %q", before, after)
	}
}

func TestRefusalsNameTheirCauseButNoLocalPath(t *testing.T) {
	server, top := offer(t)
	c := call(t, server, "ops-1")
	for remote, want := range map[string]string{
		"pub/none": "pub/none: no such file", "pub/sub": "is a folder", "pub/pipe": "regular file", "other/file": "one of: in, pub",
		"pub/a\x00b": "invalid",
	} {
		if _, err := get(t, c, remote); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), top) {
			t.Errorf("get %s: %v, want %q", remote, err, want)
		}
	}
	for remote, want := range map[string]string{"in/none/": "in/none: no such file", "in/pipe": "regular file", "in/pipe/x": "not a directory"} {
		if _, err := put(t, c, remote, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), top) {
			t.Errorf("put %s: %v, want %q", remote, err, want)
		}
	}
}

func TestTheNewestUploadWins(t *testing.T) {
	server, _ := offer(t)
	c := call(t, server, "ops-1")
	var once sync.Once
	_, err := put(t, c, "in/new", func(int64, int64) {
		once.Do(func() {
			if _, err := put(t, c, "in/new", nil); err != nil {
				t.Errorf("the newer upload: %v", err)
			}
		})
	})
	if err == nil {
		t.Error("the older upload succeeded too")
	}
}

// service runs a TCP service for one connection, and returns its port.
func service(t *testing.T, serve func(*net.TCPConn)) uint16 {
	listener := rig.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.AcceptTCP(); err == nil {
			defer conn.Close()
			serve(conn)
		}
	}()
	return uint16(listener.Addr().(*net.TCPAddr).Port)
}

// ask sends a question through a forwarded port, and reads to the end.
func ask(t *testing.T, c caller, port uint16) (answer string, readErr, forwardErr error) {
	forwarded := make(chan error, 1)
	near := service(t, func(local *net.TCPConn) { forwarded <- share.Forward(t.Context(), c, port, local) })
	conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(near)})
	if err != nil {
		return "", err, <-forwarded
	}
	defer conn.Close()
	_, writeErr := conn.Write([]byte("question"))
	closeErr := conn.CloseWrite()
	got, err := io.ReadAll(conn)
	return string(got), errors.Join(writeErr, closeErr, err), <-forwarded
}

func TestForwardPassesOnHalfClosesAndResets(t *testing.T) {
	echo := service(t, func(conn *net.TCPConn) {
		question, _ := io.ReadAll(conn)
		_, _ = conn.Write(question)
	})
	breaks := service(t, func(conn *net.TCPConn) {
		_, _ = io.ReadAll(conn)
		_ = conn.SetLinger(0)
	})
	c := call(t, &share.Server{Allow: []string{"ops"}, Ports: []uint16{echo, breaks}}, "ops")
	if answer, readErr, err := ask(t, c, echo); answer != "question" || readErr != nil || err != nil {
		t.Errorf("got %q, %v, %v", answer, readErr, err)
	}
	if _, readErr, _ := ask(t, c, breaks); readErr == nil {
		t.Error("a reset arrived as a clean end")
	}
}

func TestOnlyWhatIsOfferedAndOnlyToThoseAllowed(t *testing.T) {
	server, _ := offer(t)
	unreached := func(*net.TCPConn) { t.Error("the service was reached") }
	offered, other := service(t, unreached), service(t, unreached)
	server.Ports = []uint16{offered}
	if _, _, err := ask(t, call(t, server, "ops-1"), other); !isForbidden(err) {
		t.Errorf("a port that is not offered: %v", err)
	}
	if yes, no := share.CheckPort(t.Context(), call(t, server, "ops-1"), offered), share.CheckPort(t.Context(), call(t, server, "ops-1"), other); yes != nil || !isForbidden(no) {
		t.Errorf("checking the two ports: %v, %v", yes, no)
	}
	stranger := call(t, server, "not-ops-1")
	_, getErr := get(t, stranger, "pub/file")
	_, putErr := put(t, stranger, "in/", nil)
	_, _, forwardErr := ask(t, stranger, offered)
	if !isForbidden(getErr) || !isForbidden(putErr) || !isForbidden(forwardErr) {
		t.Errorf("a stranger got %v, %v, %v", getErr, putErr, forwardErr)
	}
	if err := share.Ping(t.Context(), stranger); err != nil {
		t.Errorf("a stranger's ping: %v", err)
	}
}
