package rig

import (
	"strings"
	"sync"
)

// A Buffer collects a log or a program's output. It is safe for concurrent use, so a test
// may read it while the code under test writes. The zero value is ready to use.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write implements io.Writer.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// String returns everything that has been written so far.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Count returns how often text occurs in what has been written so far.
func (b *Buffer) Count(text string) int { return strings.Count(b.String(), text) }
