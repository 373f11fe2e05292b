package access

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

func TestRevocationsHoldWhenAGatewayJoinsAClusterWithoutMigrate(t *testing.T) {
	s := newSite(t)
	stolen := s.token(&wire.Claims{Name: "van"})
	s.revoke("van")
	s.settings.Cluster = natsrig.New(t, 1).Settings(1)
	s.restart()
	s.expect(s.tryLink(stolen), "revoked")
	other := s.beside()
	other.expect(other.tryLink(stolen), "revoked")
	other.admin.Close()
	other.stop()

	s.restart()
	node := natsrig.Join(t, s.settings.Cluster)
	ledger := rig.Must(node.JetStream.Stream(s.ctx, node.Name+"_revoked"))
	if records := ledger.CachedInfo().State.Msgs; records != 1 {
		t.Errorf("after two starts the cluster has %d records of revocations, want 1", records)
	}

	// The store is still whole, and can be used or moved in.
	s.settings.Cluster.NATS = nil
	s.restart()
	s.expect(s.tryLink(stolen), "revoked")
}

func TestRevocationsAreCopiedFromAStoreThatIsStillInUse(t *testing.T) {
	alone := newSite(t)
	stolen := alone.token(&wire.Claims{Name: "van"})
	alone.revoke("van")
	clustered := *alone
	clustered.settings.Cluster = natsrig.New(t, 1).Settings(1)
	clustered.start()
	clustered.expect(clustered.tryLink(stolen), "revoked")
}

func TestAnUnreadableStoreStopsOnlyTheFirstStartInACluster(t *testing.T) {
	s := newSite(t)
	s.admin.Close()
	s.stop()
	for _, manifest := range rig.Must(filepath.Glob(filepath.Join(s.settings.Data, "store", "MANIFEST-*"))) {
		rig.Check(t, os.Remove(manifest))
	}
	s.settings.Cluster = natsrig.New(t, 1).Settings(1)
	for range 2 {
		started, err := server.New(s.settings, server.All, nil)
		if err == nil {
			rig.Check(t, started.Close())
		}
		s.expect(err, "revoked tokens would be accepted")
	}

	// A gateway that has run in the cluster before has left its working copies' folder.
	rig.Check(t, os.Mkdir(filepath.Join(s.settings.Data, "partitions"), 0o700))
	s.start()
}
