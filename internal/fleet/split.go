package fleet

import (
	"slices"
	"strings"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/fleet/history"
)

// Split does for the trackers, the registry, the enrolment counts and history what queue.Split does for the rest of a store.
func Split(store queue.Store, partitionOf func(name string) int, give func(partition int, w queue.Write) error) error {
	for _, prefix := range []string{queue.TrackerPrefix, queue.RegistryPrefix, queue.EnrolmentPrefix} {
		err := queue.ReadAll(store, prefix, func(key, value []byte) error {
			name, _, _ := strings.Cut(string(key), "\x00")
			return give(partitionOf(name), queue.Write{Key: append([]byte(prefix), key...), Value: slices.Clone(value)})
		})
		if err != nil {
			return err
		}
	}
	return history.Split(store, partitionOf, give)
}
