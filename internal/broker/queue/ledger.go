package queue

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/pkg/wire"
)

// A RevocationStore is a revocation.Ledger in an embedded store, beside the Engine's records.
type RevocationStore struct{ Store Store }

// Record implements revocation.Ledger.
func (l RevocationStore) Record(_ context.Context, revocations ...*wire.Revocation) error {
	var writes []Write
	for _, r := range revocations {
		writes = append(writes, Write{Key: append(numberKey(revokedPrefix, uint64(r.Time)), r.Name...)})
	}
	return l.Store.Commit(writes, true)
}

// Load implements revocation.Ledger.
func (l RevocationStore) Load(_ context.Context, list *revocation.List) error {
	err := ReadAll(l.Store, revokedPrefix, func(key, _ []byte) error {
		if len(key) <= 8 {
			return errDamaged
		}
		list.Merge(&wire.Revocation{Name: string(key[8:]), Time: int64(binary.BigEndian.Uint64(key))})
		return nil
	})
	if err != nil {
		return fmt.Errorf("the store's revocations cannot be read: %w; restore it from a back-up", err)
	}
	return nil
}
