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

// A Folder is on offer with all that is below it. No path or link leads out of it.
type Folder struct {
	Root     *os.Root
	Writable bool
}

// locate splits FOLDER/PATH.
func (s *Server) locate(target string) (folder Folder, offered, inside string, err error) {
	offered, inside, _ = strings.Cut(strings.TrimLeft(target, "/"), "/")
	folder, ok := s.Folders[offered]
	inside = path.Clean("./" + inside)
	switch {
	case len(s.Folders) == 0:
		err = forbidden("no folder is offered; run `mooring serve` there with --read or --write")
	case !ok:
		err = forbidden("%q is not an offered folder; start the path with one of: %s", offered, strings.Join(slices.Sorted(maps.Keys(s.Folders)), ", "))
	case !filepath.IsLocal(inside):
		err = leadsOut(target)
	}
	return folder, offered, inside, err
}

func leadsOut(target string) error {
	return forbidden("%s leads out of the offered folder; name a file within it", target)
}

// explain names a file as the caller knows it, since where the folder lies is the server's own business.
func explain(target string, err error) error {
	cause, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case errors.As(cause.Err, new(syscall.Errno)):
		return fmt.Errorf("%s: %w", target, cause.Err)
	}
	return leadsOut(target) // the one refusal that is os.Root's own, not the system's
}

func (s *Server) get(stream net.Conn, target string) error {
	folder, _, inside, err := s.locate(target)
	if err != nil {
		return err
	}
	file, err := transfer.Open(func(_ string, flag int, perm fs.FileMode) (*os.File, error) {
		return folder.Root.OpenFile(inside, flag, perm)
	}, target)
	if err != nil {
		return explain(target, err)
	}
	defer file.Close()
	if err := transfer.Write(stream, &peerpb.ShareStep{}); err != nil {
		return err
	}
	_, err = transfer.Send(stream, file, nil)
	return explain(target, err)
}

// put stores a file at target, or under base if target is a folder. It updates target to say which.
func (s *Server) put(stream net.Conn, target *string, base string) error {
	folder, offered, inside, err := s.locate(*target)
	if err != nil {
		return err
	}
	if !folder.Writable {
		return forbidden("%s is offered for reading only; run `mooring serve` there with --write", offered)
	}
	if info, err := folder.Root.Stat(inside); err == nil && info.IsDir() || strings.HasSuffix(*target, "/") {
		if !filepath.IsLocal(base) || filepath.Base(base) != base {
			return forbidden("%q is not a file's name", base)
		}
		inside = path.Join(inside, base)
	}
	*target = path.Join(offered, inside)
	dir, err := folder.Root.OpenRoot(path.Dir(inside) + "/.")
	if err != nil {
		return explain(path.Dir(*target), err)
	}
	defer dir.Close()
	defer s.uploads.takeOver(*target, stream)()
	if err := transfer.Write(stream, &peerpb.ShareStep{Path: *target}); err != nil {
		return err
	}
	_, err = transfer.Receive(stream, transfer.Target{Dir: dir, Name: path.Base(inside), MaxSize: s.MaxSize}, nil)
	return explain(*target, err)
}

// uploads lets the newest upload of a file win: the one before is most likely
// the same user's, on a connection that has died unnoticed.
type uploads struct {
	mu     sync.Mutex
	newest map[string]*upload
}

type upload struct {
	stream io.Closer
	done   chan struct{}
}

func (u *uploads) takeOver(target string, stream io.Closer) (release func()) {
	mine := &upload{stream, make(chan struct{})}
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
