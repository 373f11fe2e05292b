package share

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
)

// A Folder is a directory that a Server offers, with everything below it. No path or symbolic link
// can lead out of it.
type Folder struct {
	Root     *os.Root
	Writable bool
}

// resolve splits FOLDER/PATH into the offered folder, its name, and the path inside it.
func (s *Server) resolve(target string) (folder Folder, offered, inside string, err error) {
	offered, inside, _ = strings.Cut(strings.TrimLeft(target, "/"), "/")
	folder, ok := s.Folders[offered]
	inside = path.Clean("./" + inside)
	switch {
	case len(s.Folders) == 0:
		err = forbidden("no folder is offered; run `mooring serve` there with --read or --write")
	case !ok:
		names := strings.Join(slices.Sorted(maps.Keys(s.Folders)), ", ")
		err = forbidden("%q is not an offered folder; start the path with one of: %s", offered, names)
	case !filepath.IsLocal(inside):
		err = errOutsideFolder(target)
	}
	return folder, offered, inside, err
}

func errOutsideFolder(target string) error {
	return forbidden("%s leads out of the offered folder; name a file within it", target)
}

// hideLocalPath rewrites a file error to name the file as the caller knows it. The caller must not
// learn where the folder is on the server's disk.
func hideLocalPath(target string, err error) error {
	cause, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case errors.As(cause.Err, new(syscall.Errno)):
		return fmt.Errorf("%s: %w", target, cause.Err)
	}
	return errOutsideFolder(target) // the only error that comes from os.Root itself, and not from the system
}

// get sends the file at target.
func (s *Server) get(stream net.Conn, target string) error {
	folder, _, inside, err := s.resolve(target)
	if err != nil {
		return err
	}
	file, err := transfer.Open(func(_ string, flag int, perm fs.FileMode) (*os.File, error) {
		return folder.Root.OpenFile(inside, flag, perm)
	}, target)
	if err != nil {
		return hideLocalPath(target, err)
	}
	defer file.Close()
	if err := transfer.Write(stream, &peerpb.ShareStep{}); err != nil {
		return err
	}
	_, err = transfer.Send(stream, file, nil)
	return hideLocalPath(target, err)
}

// put receives a file and stores it at target or, if target is a folder, in there under the name
// base. It sets target to the path used.
func (s *Server) put(stream net.Conn, target *string, base string) error {
	folder, offered, inside, err := s.resolve(*target)
	if err != nil {
		return err
	}
	if !folder.Writable {
		return forbidden("%s is offered for reading only; run `mooring serve` there with --write", offered)
	}
	info, err := folder.Root.Stat(inside)
	intoFolder := (err == nil && info.IsDir()) || strings.HasSuffix(*target, "/")
	if intoFolder {
		if !filepath.IsLocal(base) || filepath.Base(base) != base {
			return forbidden("%q is not a file's name", base)
		}
		inside = path.Join(inside, base)
	}
	*target = path.Join(offered, inside)
	dir, err := folder.Root.OpenRoot(path.Dir(inside) + "/.")
	if err != nil {
		return hideLocalPath(path.Dir(*target), err)
	}
	defer dir.Close()
	release := s.uploads.takeOver(*target, stream)
	defer release()
	if err := transfer.Write(stream, &peerpb.ShareStep{Path: *target}); err != nil {
		return err
	}
	_, err = transfer.Receive(stream, transfer.Target{Dir: dir, Name: path.Base(inside), MaxSize: s.MaxSize}, nil)
	return hideLocalPath(*target, err)
}

// uploads tracks the uploads under way, so that the newest upload of a file wins. The one before
// is most likely the same user's, on a connection that has died unnoticed.
type uploads struct {
	mu     sync.Mutex
	newest map[string]*upload
}

type upload struct {
	stream io.Closer
	done   chan struct{}
}

// takeOver registers an upload to target. It stops any earlier one, and waits for that to finish.
func (u *uploads) takeOver(target string, stream io.Closer) (release func()) {
	mine := &upload{stream: stream, done: make(chan struct{})}
	u.mu.Lock()
	if u.newest == nil {
		u.newest = make(map[string]*upload)
	}
	older := u.newest[target]
	u.newest[target] = mine
	u.mu.Unlock()
	if older != nil {
		older.stream.Close()
		<-older.done
	}
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.newest[target] == mine {
			delete(u.newest, target)
		}
		close(mine.done)
	}
}
