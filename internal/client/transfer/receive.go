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

// partialName returns the name of the file that holds what has arrived so far. It is short enough
// for any file system, and is not a name that a user would choose.
func (t Target) partialName() string {
	sum := sha256.Sum256([]byte(t.Name))
	return fmt.Sprintf(".%.40s.%x.part", t.Name, sum[:4])
}

// Receive stores the file that Send sends. After an error, the caller should pass that error to
// Refuse. What has arrived is kept for the next try.
func Receive(stream io.ReadWriter, target Target, progress Progress) (Result, error) {
	header, err := ReadStep(stream)
	if err != nil {
		return Result{}, err
	}
	if header.Size < 0 || (target.MaxSize > 0 && header.Size > target.MaxSize) {
		return Result{}, wire.Fail(wire.Code_CODE_TOO_LARGE,
			"a file of %d bytes, limit %d; split it, or raise --max-size of `mooring serve`", header.Size, target.MaxSize)
	}
	// As with cp(1), a new file gets the sender's permissions less the umask, and a replaced file keeps its own.
	mode := fs.FileMode(header.Mode).Perm()
	old, err := target.Dir.Lstat(target.Name)
	if err == nil {
		mode = old.Mode().Perm()
		err = checkRegular(target.Name, old)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	file, err := target.lockPartial(mode | 0o600)
	if err != nil {
		return Result{}, err
	}
	defer file.Close()

	result, err := receiveInto(stream, file, header.Size, progress)
	if errors.Is(err, errDamaged) {
		err = errors.Join(err, target.Dir.Remove(target.partialName()))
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
	_ = Write(stream, &peerpb.ShareStep{}) // the file is stored, whether or not the sender hears of it
	return result, nil
}

var errDamaged = errors.New("the checksum does not match, so the file was discarded; copy it again")

// lockPartial opens the partial file, and locks it against other transfers.
func (t Target) lockPartial(mode fs.FileMode) (*os.File, error) {
	file, err := openRegular(t.Dir.OpenFile, t.partialName(), os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	// Check that the locked file still is the partial file. It could be the target of a symbolic
	// link, or another transfer could just have renamed it.
	if tryLock(file) {
		opened, _ := file.Stat()
		if named, _ := t.Dir.Lstat(t.partialName()); os.SameFile(opened, named) {
			return file, nil
		}
	}
	file.Close()
	return nil, wire.Fail(wire.Code_CODE_BUSY, "another copy is writing %s; wait for it, or remove %s", t.Name, t.partialName())
}

// receiveInto tells the sender what the partial file holds, receives the rest, and checks the checksum.
func receiveInto(stream io.ReadWriter, file *os.File, size int64, progress Progress) (Result, error) {
	result := Result{Size: size}
	sum := sha256.New()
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
	out := io.MultiWriter(io.NewOffsetWriter(file, result.Resumed), sum, newProgressWriter(result.Resumed, size, progress))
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

// commit syncs the partial file, and gives it its final name.
func (t Target) commit(file *os.File) error {
	if err := file.Sync(); err != nil {
		return err
	}
	if err := t.Dir.Rename(t.partialName(), t.Name); err != nil {
		return err
	}
	if dir, err := t.Dir.Open("."); err == nil {
		_ = dir.Sync() // not every system can sync a directory
		dir.Close()
	}
	return nil
}
