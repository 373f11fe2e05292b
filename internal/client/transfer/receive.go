package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/pkg/wire"
)

// A Target says where a file is to be stored.
type Target struct {
	Dir  *os.Root
	Name string // within Dir itself; a regular file of this name is replaced
	// MaxSize, unless zero, is the largest file to take.
	MaxSize int64
}

// partial names the file that holds what has arrived so far. It is short enough
// for any file system, and no name that a user would choose.
func (t Target) partial() string {
	sum := sha256.Sum256([]byte(t.Name))
	return fmt.Sprintf(".%.40s.%x.part", t.Name, sum[:4])
}

// Receive stores what Send sends. After an error the caller should Refuse with
// it; what has arrived is kept for the next try.
func Receive(stream io.ReadWriter, target Target, progress Progress) (Result, error) {
	header, err := ReadStep(stream)
	if err != nil {
		return Result{}, err
	}
	if header.Size < 0 || target.MaxSize > 0 && header.Size > target.MaxSize {
		return Result{}, wire.Fail(wire.Code_CODE_TOO_LARGE, "a file of %d bytes, limit %d; split it, or raise --max-size of `mooring serve`", header.Size, target.MaxSize)
	}
	// A new file gets the sender's permissions less the umask, as with cp(1).
	mode := fs.FileMode(header.Mode).Perm()
	old, err := target.Dir.Lstat(target.Name)
	if err == nil {
		mode, err = old.Mode().Perm(), checkRegular(target.Name, old)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	file, err := target.claim(mode | 0o600)
	if err != nil {
		return Result{}, err
	}
	defer file.Close()

	result, err := fill(stream, file, header.Size, progress)
	if errors.Is(err, errDamaged) {
		err = errors.Join(err, target.Dir.Remove(target.partial()))
	}
	if err == nil && old != nil {
		err = file.Chmod(mode)
	}
	if err == nil {
		err = target.commit(file)
	}
	if err != nil {
		return result, err
	}
	_ = Write(stream, &peerpb.ShareStep{}) // the file is here, whether or not the sender hears so
	return result, nil
}

var errDamaged = errors.New("the checksum does not match, so the file was discarded; copy it again")

// claim opens the partial file for this transfer alone.
func (t Target) claim(mode fs.FileMode) (*os.File, error) {
	file, err := openRegular(t.Dir.OpenFile, t.partial(), os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	// Once locked, it must still be the partial file: not a link, and not just committed by another.
	if tryLock(file) {
		opened, _ := file.Stat()
		if named, _ := t.Dir.Lstat(t.partial()); os.SameFile(opened, named) {
			return file, nil
		}
	}
	file.Close()
	return nil, wire.Fail(wire.Code_CODE_BUSY, "another copy is writing %s; wait for it, or remove %s", t.Name, t.partial())
}

// fill completes the partial file.
func fill(stream io.ReadWriter, file *os.File, size int64, progress Progress) (Result, error) {
	result, sum := Result{Size: size}, sha256.New()
	held, err := io.Copy(sum, io.LimitReader(file, size))
	if err != nil {
		return result, err
	}
	if err := Write(stream, &peerpb.ShareStep{Offset: held, Sha256: sum.Sum(nil)}); err != nil {
		return result, err
	}
	start, err := ReadStep(stream)
	if err != nil {
		return result, err
	}
	if start.Offset == held {
		result.Resumed = held
	} else {
		sum.Reset()
	}
	if err := file.Truncate(result.Resumed); err != nil {
		return result, err
	}
	out := io.MultiWriter(io.NewOffsetWriter(file, result.Resumed), sum, newMeter(result.Resumed, size, progress))
	if _, err := io.CopyN(out, stream, size-result.Resumed); err != nil {
		return result, cutShort(err)
	}
	end, err := ReadStep(stream)
	if err != nil {
		return result, err
	}
	result.SHA256 = sum.Sum(nil)
	if !bytes.Equal(result.SHA256, end.Sha256) {
		return result, errDamaged
	}
	return result, nil
}

func (t Target) commit(file *os.File) error {
	if err := file.Sync(); err != nil {
		return err
	}
	if err := t.Dir.Rename(t.partial(), t.Name); err != nil {
		return err
	}
	if dir, err := t.Dir.Open("."); err == nil {
		_ = dir.Sync() // not every system can
		dir.Close()
	}
	return nil
}
