package revocation

import (
	"context"

	"github.com/mooring/mooring/pkg/wire"
)

// A Store saves revocations so that they survive a restart.
type Store interface {
	// Record saves up to PageSize revocations. It returns nil only once they would survive a crash.
	Record(ctx context.Context, revocations ...*wire.Revocation) error
	// Load merges the saved revocations into list. It returns nil only once list has all that
	// were recorded before the call. The caller passes the same list each time, and its calls do not overlap.
	Load(ctx context.Context, list *List) error
}

// Copy records in one Store all the revocations of another.
func Copy(ctx context.Context, to, from Store) error {
	var list List
	err := from.Load(ctx, &list)
	for page := list.Page(nil); err == nil && len(page.Revocations) > 0; page = list.Page(page.Next) {
		err = to.Record(ctx, page.Revocations...)
	}
	return err
}
