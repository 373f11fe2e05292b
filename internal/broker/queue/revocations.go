package queue

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/pkg/wire"
)

// A RevocationStore keeps revoked tokens in a single gateway's store, beside the Engine's records.
type RevocationStore struct{ Store Store }

// Record stores revocations, and returns once they would survive a loss of power.
func (s RevocationStore) Record(_ context.Context, revocations ...*wire.Revocation) error {
	var writes []Write
	for _, r := range revocations {
		writes = append(writes, Write{Key: append(numberKey(revokedPrefix, uint64(r.Time)), r.Name...)})
	}
	return s.Store.Commit(writes, true)
}

// Load adds all stored revocations to list.
func (s RevocationStore) Load(_ context.Context, list *revocation.List) error {
	err := ReadAll(s.Store, revokedPrefix, func(key, _ []byte) error {
		if len(key) <= numberSize {
			return errDamaged
		}
		list.Merge(&wire.Revocation{Name: string(key[numberSize:]), Time: int64(binary.BigEndian.Uint64(key))})
		return nil
	})
	if err != nil {
		return fmt.Errorf("the store's revocations cannot be read: %w; restore it from a back-up", err)
	}
	return nil
}
