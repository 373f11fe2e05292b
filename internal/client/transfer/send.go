package transfer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/mooring/mooring/internal/codec/peerpb"
)

// An OpenFunc is os.OpenFile, or that method of an os.Root.
type OpenFunc func(name string, flag int, perm os.FileMode) (*os.File, error)

// Open opens a file to send. It fails for anything but a regular file.
func Open(open OpenFunc, name string) (*os.File, error) {
	return openRegular(open, name, os.O_RDONLY, 0)
}

func openRegular(open OpenFunc, name string, flag int, perm os.FileMode) (*os.File, error) {
	file, err := open(name, flag|syscall.O_NONBLOCK, perm) // without O_NONBLOCK, opening a named pipe would hang
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil {
		err = checkRegular(name, info)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func checkRegular(name string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return fmt.Errorf("%s is a folder; name one file, or pack the folder into one", name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a link, a device or a pipe; name a regular file", name)
	}
	return nil
}

// Send sends as many bytes as file has when it is called, and returns once the receiver has stored them.
func Send(stream io.ReadWriter, file *os.File, progress Progress) (Result, error) {
	before, err := file.Stat()
	if err != nil {
		return Result{}, err
	}
	result := Result{Size: before.Size()}
	if err := Write(stream, &peerpb.ShareStep{Size: result.Size, Mode: uint32(before.Mode().Perm())}); err != nil {
		return result, err
	}
	// The receiver says what it holds from an earlier try. Resume if that matches the start of the file.
	held, err := ReadStep(stream)
	if err != nil {
		return result, err
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, max(0, min(held.Offset, result.Size)))); err != nil {
		return result, err
	}
	if held.Offset > 0 && held.Offset <= result.Size && bytes.Equal(held.Sha256, sum.Sum(nil)) {
		result.Resumed = held.Offset
	} else {
		sum.Reset()
	}

	out := refusalWriter{stream}
	if err := Write(out, &peerpb.ShareStep{Offset: result.Resumed}); err != nil {
		return result, err
	}
	rest := result.Size - result.Resumed
	to := io.MultiWriter(out, sum, newProgressWriter(result.Resumed, result.Size, progress))
	_, err = io.CopyN(to, io.NewSectionReader(file, result.Resumed, rest), rest)
	if err != nil && !errors.Is(err, io.EOF) {
		return result, err
	}
	result.SHA256 = sum.Sum(nil)
	shrunk := err != nil
	if shrunk || rewritten(file, before, result) {
		return result, errors.New("the file changed while it was being sent; copy it again when it is at rest")
	}
	if err := Write(out, &peerpb.ShareStep{Sha256: result.SHA256}); err != nil {
		return result, err
	}
	_, err = ReadStep(stream)
	return result, err
}

// rewritten reports whether the bytes that were sent differ from those now in the file. A file that
// has only grown, such as a log, does not count as rewritten.
func rewritten(file *os.File, before fs.FileInfo, sent Result) bool {
	if after, err := file.Stat(); err == nil && after.ModTime().Equal(before.ModTime()) {
		return false
	}
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(file, 0, sent.Size))
	return err != nil || !bytes.Equal(sum.Sum(nil), sent.SHA256)
}

// A refusalWriter replaces the error of a failed write with the receiver's reason for closing the
// stream, such as a full disk.
type refusalWriter struct{ io.ReadWriter }

func (e refusalWriter) Write(b []byte) (int, error) {
	n, err := e.ReadWriter.Write(b)
	if err != nil {
		var step peerpb.ShareStep
		if Read(e, &step) == nil && step.Failure != nil {
			return n, step.Failure
		}
	}
	return n, err
}
