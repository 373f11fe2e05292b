package transfer_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"testing"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
	"github.com/mooring/mooring/internal/testkit/rig"
)

func FuzzReceive(f *testing.F) {
	var whole bytes.Buffer
	sum := sha256.Sum256([]byte("hello"))
	rig.Check(f, transfer.Write(&whole, &peerpb.ShareStep{Size: 5, Mode: 0o644}))
	rig.Check(f, transfer.Write(&whole, &peerpb.ShareStep{}))
	whole.WriteString("hello")
	rig.Check(f, transfer.Write(&whole, &peerpb.ShareStep{Sha256: sum[:]}))
	f.Add(whole.Bytes())
	dir, err := os.OpenRoot(f.TempDir())
	rig.Check(f, err)
	defer dir.Close()
	f.Fuzz(func(t *testing.T, sent []byte) { // what one leaves unfinished, the next may resume
		stream := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(sent), io.Discard}
		result, err := transfer.Receive(stream, transfer.Target{Dir: dir, Name: "copy", MaxSize: 1000}, nil)
		info, missing := dir.Stat("copy")
		if (err == nil) != (missing == nil) {
			t.Fatalf("Receive: %v; the file: %v", err, missing)
		} else if err != nil {
			return
		}
		rig.Check(t, dir.Chmod("copy", 0o600))
		got, err := dir.ReadFile("copy")
		if sum := sha256.Sum256(got); err != nil || len(got) != int(result.Size) || !bytes.Contains(sent, sum[:]) || info.Mode()&^os.ModePerm != 0 {
			t.Errorf("it stored %q with mode %v: %v", got, info.Mode(), err)
		}
		rig.Check(t, dir.Remove("copy"))
	})
}
