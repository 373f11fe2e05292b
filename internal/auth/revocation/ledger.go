package revocation

import (
	"context"

	"github.com/mooring/mooring/pkg/wire"
)

// A Store is where revocations outlive a restart.
type Store interface {
	// Record returns nil only once they would survive a crash. It takes up to PageSize.
	Record(ctx context.Context, revocations ...*wire.Revocation) error
	// Load returns nil only once list has all that was recorded before the call.
	// It is always given the same list, and its calls do not overlap.
	Load(ctx context.Context, list *List) error
}

// Copy records in one ledger all that another has.
func Copy(ctx context.Context, to, from Store) error {
	var list List
	err := from.Load(ctx, &list)
	for page := list.Page(nil); err == nil && len(page.Revocations) > 0; page = list.Page(page.Next) {
		err = to.Record(ctx, page.Revocations...)
	}
	return err
}
