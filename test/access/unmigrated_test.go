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
	d := start(t)
	stolen := d.Token(&wire.Claims{Name: "van"})
	revoke(d, "van")
	d.Settings.Cluster = natsrig.New(t, 1).Settings(1)
	d.Restart()
	d.ExpectErrorText(tryAgent(d, stolen), "revoked")
	other := d.AddGateway()
	other.ExpectErrorText(tryAgent(other, stolen), "revoked")
	other.Stop()

	d.Restart()
	node := natsrig.Join(t, d.Settings.Cluster)
	ledger := rig.Must(node.JetStream.Stream(d.Ctx, node.Name+"_revoked"))
	if records := ledger.CachedInfo().State.Msgs; records != 1 {
		t.Errorf("after two starts the cluster has %d records of revocations, want 1", records)
	}

	// The store is still whole, and can be used or moved in.
	d.Settings.Cluster.NATS = nil
	d.Restart()
	d.ExpectErrorText(tryAgent(d, stolen), "revoked")
}

func TestRevocationsAreCopiedFromAStoreThatIsStillInUse(t *testing.T) {
	alone := start(t)
	stolen := alone.Token(&wire.Claims{Name: "van"})
	revoke(alone, "van")
	clustered := *alone
	clustered.Settings.Cluster = natsrig.New(t, 1).Settings(1)
	clustered.Start()
	clustered.ExpectErrorText(tryAgent(&clustered, stolen), "revoked")
}

func TestAnUnreadableStoreStopsOnlyTheFirstStartInACluster(t *testing.T) {
	d := start(t)
	d.Stop()
	for _, manifest := range rig.Must(filepath.Glob(filepath.Join(d.Settings.Data, "store", "MANIFEST-*"))) {
		rig.Check(t, os.Remove(manifest))
	}
	d.Settings.Cluster = natsrig.New(t, 1).Settings(1)
	for range 2 {
		started, err := server.New(d.Settings, server.All, nil)
		if err == nil {
			rig.Check(t, started.Close())
		}
		d.ExpectErrorText(err, "revoked tokens would be accepted")
	}

	// A gateway that has run in the cluster before has left its working copies' folder.
	rig.Check(t, os.Mkdir(filepath.Join(d.Settings.Data, "partitions"), 0o700))
	d.Start()
}
