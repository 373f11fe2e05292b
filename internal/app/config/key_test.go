package config

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
)

func TestKeyIsReadHoweverSaved(t *testing.T) {
	want := token.NewKey().Text()
	for form, saved := range savedForms(t, want+" \n") {
		if key, err := (Settings{KeyFile: file(t, saved)}).ClusterKey(); err != nil || key.Text() != want {
			t.Errorf("%s: got %v, %v", form, key, err)
		}
	}
}

func TestWrongKeyIsExplainedAndNotEchoed(t *testing.T) {
	cut := token.NewKey().Text()[:40]
	for want, s := range map[string]Settings{
		"key: not a cluster key": {Key: cut},
		".yaml: not a cluster":   {KeyFile: file(t, cut)},
		"not a file's name":      {KeyFile: cut},
		"keep one":               {Key: cut, KeyFile: "a"},
		"mooring keygen --out":   {Data: t.TempDir()},
	} {
		if _, err := s.ClusterKey(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), cut) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOfRacingStartsOneMakesTheKey(t *testing.T) {
	s := Settings{Data: t.TempDir() + "/new"}
	var made atomic.Int32
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() {
			mine, err := CreateKey(s.KeyPath())
			read, readErr := s.ClusterKey()
			switch {
			case readErr != nil, err != nil && !errors.Is(err, fs.ErrExist):
				t.Error(err, readErr)
			case err == nil && mine.Text() == read.Text():
				made.Add(1)
			}
		})
	}
	starts.Wait()
	entries, _ := os.ReadDir(s.Data)
	if made.Load() != 1 || len(entries) != 1 {
		t.Fatalf("%d keys were made, and the folder holds %v", made.Load(), entries)
	}
	if info, err := entries[0].Info(); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v; want it private", info.Mode(), err)
	}
}
