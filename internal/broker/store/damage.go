package store

import (
	"cmp"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

func cannotOpen(err error) error {
	return fmt.Errorf("it cannot be opened (%w); if it is damaged, restore a back-up", err)
}

// onCorruption is called by Pebble when a table fails its checksums. A compaction has no caller
// to return that error to, so the whole store fails.
func (s *Store) onCorruption(found pebble.DataCorruptionInfo) {
	s.watchdog.fail(fmt.Errorf("%s is damaged (%w); %s", found.Path, found.Details, s.watchdog.remedy))
}

// explainReadError replaces a read's error by the store's failure, if there is one, which names the file and the remedy.
func (s *Store) explainReadError(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(s.Err(), err)
}
