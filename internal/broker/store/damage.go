package store

import (
	"cmp"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

func cannotOpen(err error) error {
	return fmt.Errorf("it cannot be opened (%w); if it is damaged, restore a back-up", err)
}

// noteDamage is told of a table that fails its checksums. A compaction has nobody to
// return that to, so the whole store fails with it.
func (s *Store) noteDamage(found pebble.DataCorruptionInfo) {
	s.watchdog.fail(fmt.Errorf("%s is damaged (%w); %s", found.Path, found.Details, s.watchdog.remedy))
}

// explain adds the file and the remedy to a read's failure, if damage is the cause.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(s.Err(), err)
}
