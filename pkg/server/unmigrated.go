package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/mooring/mooring/internal/auth/revocation"
	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/store"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/pkg/wire"
)

// embeddedRevocations returns the revocations of an embedded store that is left in the data folder of a
// cluster's gateway. Its messages can wait for `mooring migrate`, but a revoked token must
// not work meanwhile. A store that has been moved is read too, as the move may be unfinished.
//
// Call it before the folder for the working copies is created, because that folder's absence shows a first start.
func (s *Server) embeddedRevocations() ([]*wire.Revocation, error) {
	dir := s.settings.StoreDir()
	if !store.Exists(dir) {
		return nil, nil
	}
	if !store.Moved(dir) {
		s.log.Warn("a cluster takes only the revocations from the embedded store; "+
			"if that holds messages, move them in with `mooring migrate`", "store", dir)
	}
	var err error
	for range 3 { // A gateway that still uses the store may change its files during an attempt.
		var revocations []*wire.Revocation
		revocations, err = readRevocations(dir)
		if err == nil {
			return revocations, nil
		}
	}
	// A gateway that already serves in the cluster must not be stopped by a store that it does not use.
	if _, statErr := os.Stat(s.settings.ScratchDir()); statErr == nil {
		s.log.Error("the embedded store's revocations cannot be read; "+
			"check `mooring revoke --list` for any that are missing, and then delete the store", "cause", err)
		return nil, nil
	}
	return nil, fmt.Errorf("cluster.nats: revoked tokens would be accepted, since the embedded store cannot be read: %w. "+
		"To go on without its revocations, move that folder away", err)
}

func readRevocations(dir string) ([]*wire.Revocation, error) {
	embedded, err := store.OpenToRead(store.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	var list revocation.List
	err = queue.RevocationStore{Store: embedded}.Load(context.Background(), &list)
	var all []*wire.Revocation
	for page := list.Page(nil); len(page.Revocations) > 0; page = list.Page(page.Next) {
		all = append(all, page.Revocations...)
	}
	return all, errors.Join(err, embedded.Close())
}

// importRevocations records the revocations that the cluster lacks, so that a second start adds nothing.
func (s *Server) importRevocations(ctx context.Context, node *cluster.Node, revocations []*wire.Revocation) error {
	if len(revocations) == 0 {
		return nil
	}
	shared, err := node.Revocations(ctx)
	if err != nil {
		return err
	}
	var known revocation.List
	if err := shared.Load(ctx, &known); err != nil {
		return err
	}
	var missing []*wire.Revocation
	for _, r := range revocations {
		if known.Merge(r) {
			missing = append(missing, r)
		}
	}
	for page := range slices.Chunk(missing, revocation.PageSize) {
		if err := shared.Record(ctx, page...); err != nil {
			return err
		}
		s.log.Info("copied revocations from the embedded store into the cluster", "count", len(page))
	}
	return nil
}
