// Package placement decides which partitions a gateway takes and gives up. It is a state
// machine with no I/O, goroutines or clock. Package partition feeds it and carries out its plans.
//
// Every gateway computes the same even assignment from the list of gateways that are willing
// to own partitions. A partition then moves in these steps:
//
//  1. The gateway to which it is assigned loads its log, while the owner still serves.
//  2. That gateway announces that it is waiting.
//  3. The owner releases the log, or is dead and lets its lease expire.
//  4. The waiting gateway claims the log, and announces the epoch of its claim.
//
// Gateways whose lists differ may disagree for a while. That costs only time, because
// it is the log that fences out a second owner.
//
// Time is a count of beats. The caller counts them and does not read a clock, so a gateway
// that was paused does not wake up to find that all other leases have expired.
package placement

import (
	"maps"
	"slices"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/codec/partitionpb"
)

// These are durations in beats.
const (
	// leaseBeats is how long a lease lasts after its last renewal.
	leaseBeats = cluster.LeaseBeats
	// listenBeats is how long a gateway that has regained NATS listens before it trusts that a lease has expired.
	listenBeats = 3
	// handoverBeats is how long a gateway that is leaving goes on serving while the next owners load the logs.
	handoverBeats = 2 * leaseBeats
	// releaseBeats is how much longer it then tries to release the logs.
	releaseBeats = leaseBeats / 2
	// orphanBeats is how long a partition may have no owner before its calls are refused.
	orphanBeats = 4 * leaseBeats
	// remeasureBeats is how often a gateway with a full disk measures the logs of its share.
	remeasureBeats = leaseBeats / 2
	// discoveryBeats is how long a gateway that has started takes to hear of the others.
	discoveryBeats = 2
	// upgradeBeats is how long a gateway of an earlier release is expected back after it was last heard.
	upgradeBeats = 100 * leaseBeats
)

// Input is what a gateway knows at one moment.
type Input struct {
	Connected   bool // NATS and JetStream answer now
	Ready       bool // they have not been unavailable for longer than a fail-over takes
	DiskStalled bool // the working copies make no progress
	DiskLow     bool // the disk's free space is under its reserve
	Leaving     bool // the gateway is shutting down

	// Held has an entry for each partition, which is nil unless this gateway is loading or serving it.
	Held    []*partitionpb.Holding
	Remotes []Gateway // those to which a trunk is open
}

// An Action is what a gateway must do about one partition.
type Action int

// Step repeats an Action for as long as it applies, so all but Load must be safe to repeat.
const (
	None    Action = iota
	Load           // Start to load the log, and list the partition in Input.Held until that work has ended.
	Retry          // If the log is not claimed yet, read its new records and ask MayClaim again.
	Release        // Stop loading, or finish the calls in progress and release the log.
	Abort          // Stop at once, and write nothing more.
)

// An Owner is the gateway to which a partition's calls go.
type Owner struct {
	ID       string // "" if no owner is reachable
	Epoch    uint64 // the highest that was ever announced
	Orphaned bool   // there has been no owner for so long that new calls should be refused
	lostAt   int    // when ID became ""
}

// A Plan is the result of one Step.
type Plan struct {
	Actions []Action // by partition
	Owners  []Owner  // by partition

	Status   *partitionpb.Standing // to announce at each beat
	Announce bool                  // the Status has changed, so announce it now too

	// Measure asks for the total size of the logs in Share. The caller must answer with Measured.
	Measure bool
	Share   []int

	// Started says that every partition has had an owner, or enough time to find one.
	Started bool
	// MayShareBodies says that every gateway can read a log in which copies of a message share one body.
	// An earlier release refuses such a log, and so could not take its partition over.
	MayShareBodies bool
	// Upgrading says that a gateway of an earlier release is running, or has been lately.
	Upgrading bool
}

// A Machine is one gateway's placement state.
type Machine struct {
	self     string
	status   *partitionpb.Standing // from the last Step
	owners   []Owner
	leases   map[lease]int // when each was last renewed
	willing  []string      // the gateways for which assigned was computed
	assigned []string      // by partition: the gateway that should own it

	listenUntil     int // no lease counts as expired until then
	oldReleaseUntil int // a gateway of an earlier release may come back until then
	leaving         bool
	leavingSince    int
	started         bool

	// A gateway whose disk is low gives its partitions away, which frees the disk. If that were enough
	// to take them back, it would take and drop them for ever. So diskFull stays set until its share fits.
	diskFull  bool
	measuring bool
	measureAt int
}

// A lease is one gateway's right to a partition.
type lease struct {
	gateway   string
	partition uint32
}

// New returns the Machine of a gateway that starts at beat 0. It listens for one lease
// before it takes any partition from another gateway.
func New(self string, partitions int) *Machine {
	return &Machine{
		self: self, owners: make([]Owner, partitions), leases: make(map[lease]int),
		assigned: make([]string, partitions), listenUntil: leaseBeats,
	}
}

// Heard takes a remote gateway's announcement, which renews its lease on each partition that it lists.
// It removes any partition that does not exist from status. Call it before status appears in an Input.
func (m *Machine) Heard(now int, gateway string, status *partitionpb.Standing) {
	status.Holdings = slices.DeleteFunc(status.Holdings, func(h *partitionpb.Holding) bool { return int(h.Partition) >= len(m.owners) })
	for _, h := range status.Holdings {
		m.leases[lease{gateway: gateway, partition: h.Partition}] = now
	}
}

// MayClaim reports whether this gateway may claim a log that it has loaded. The writer is the
// gateway that wrote the log's last record, or "" if the log is empty or has been released.
func (m *Machine) MayClaim(now, partition int, writer string) bool {
	_, leased := m.leases[lease{gateway: writer, partition: uint32(partition)}]
	return writer == "" || writer == m.self || !leased && now > m.listenUntil
}

// Measured answers Plan.Measure. It says whether the disk has enough free space for those logs.
func (m *Machine) Measured(now int, fits bool) {
	m.measuring = false
	m.measureAt = now + remeasureBeats
	m.diskFull = !fits
}

// Step returns what to do now. Call it at each beat, and after each change of the input.
func (m *Machine) Step(now int, in Input) Plan {
	maps.DeleteFunc(m.leases, func(_ lease, renewed int) bool { return now-renewed > leaseBeats })
	if !in.Connected {
		m.listenUntil = max(m.listenUntil, now+listenBeats)
	}
	if in.Leaving && !m.leaving {
		m.leaving = true
		m.leavingSince = now
	}
	m.diskFull = m.diskFull || in.DiskLow

	able := in.Ready && !in.DiskStalled
	status := &partitionpb.Standing{Willing: able && !in.Leaving, Cramped: m.diskFull, Format: queue.Format}
	// A gateway with a stalled disk cannot release its logs, so it lists none and lets its leases expire.
	if !in.DiskStalled {
		status.Holdings = slices.DeleteFunc(slices.Clone(in.Held), func(h *partitionpb.Holding) bool { return h == nil })
	}
	gateways := append(slices.Clip(in.Remotes), Gateway{ID: m.self, Status: status})
	m.updateOwners(now, gateways)
	m.updateAssignment(gateways)

	plan := Plan{Actions: make([]Action, len(m.owners)), Owners: slices.Clone(m.owners), Status: status, Started: m.started}
	for partition, held := range in.Held {
		plan.Actions[partition] = m.decide(now, partition, held, able, in.Remotes)
		if plan.Actions[partition] == Load { // The lease must be known to the others before the claim is.
			status.Holdings = append(status.Holdings, &partitionpb.Holding{Partition: uint32(partition)})
		}
	}
	plan.Announce = Changed(m.status, status)
	m.status = status
	plan.MayShareBodies = m.allReadSharedBodies(now, in.Remotes)
	plan.Upgrading = now < m.oldReleaseUntil
	if m.diskFull && !in.DiskLow && !m.measuring && now >= m.measureAt {
		m.measuring = true
		plan.Measure = true
		plan.Share = m.missingShare(in.Remotes)
	}
	return plan
}

// Changed reports whether two statuses differ in anything that placement depends on. Before may be nil.
func Changed(before, after *partitionpb.Standing) bool {
	same := func(a, b *partitionpb.Holding) bool {
		return a.Partition == b.Partition && a.Epoch == b.Epoch && a.Waiting == b.Waiting
	}
	return before == nil || before.Willing != after.Willing || before.Cramped != after.Cramped ||
		!slices.EqualFunc(before.Holdings, after.Holdings, same)
}

// decide returns the Action for one partition.
func (m *Machine) decide(now, partition int, held *partitionpb.Holding, able bool, remotes []Gateway) Action {
	owner := m.owners[partition]
	next := m.assigned[partition]
	// When all disks are full, taking a partition from a willing owner would fill this disk and gain nothing.
	wanted := next == m.self && (!m.diskFull || !find(remotes, owner.ID).willing())
	if held == nil {
		if wanted {
			return Load
		}
		return None
	}
	serving := held.Epoch > 0
	replaced := serving && owner.Epoch > held.Epoch
	switch {
	case !able, replaced, m.leaving && now > m.leavingSince+handoverBeats+releaseBeats:
		return Abort
	case wanted:
		return Retry
	case !serving, next == "", find(remotes, next).waitsFor(partition), m.leaving && now > m.leavingSince+handoverBeats:
		return Release
	}
	return None
}

// updateOwners finds the gateway with the newest claim on each partition. It never returns to an older claim.
func (m *Machine) updateOwners(now int, gateways []Gateway) {
	for partition := range m.owners {
		if owner := &m.owners[partition]; owner.ID != "" {
			*owner = Owner{Epoch: owner.Epoch, lostAt: now}
		}
	}
	for _, g := range gateways {
		for _, h := range g.Status.GetHoldings() {
			if h.Epoch > 0 && h.Epoch >= m.owners[h.Partition].Epoch {
				m.owners[h.Partition] = Owner{ID: g.ID, Epoch: h.Epoch}
			}
		}
	}
	allOwned := true
	for partition, owner := range m.owners {
		m.owners[partition].Orphaned = owner.ID == "" && now-owner.lostAt > orphanBeats
		allOwned = allOwned && owner.ID != ""
	}
	m.started = m.started || allOwned || now > orphanBeats
}

func (m *Machine) updateAssignment(gateways []Gateway) {
	willing := willingIDs(gateways, false)
	if len(willing) == 0 { // All disks are full, but the partitions need owners so that consumers can drain them.
		willing = willingIDs(gateways, true)
	}
	if !slices.Equal(willing, m.willing) {
		m.willing = willing
		m.assigned = assign(willing, len(m.owners))
	}
}

// missingShare returns the partitions that this gateway would have to load if its disk were not full.
func (m *Machine) missingShare(remotes []Gateway) (partitions []int) {
	for partition, id := range assign(append(willingIDs(remotes, false), m.self), len(m.owners)) {
		if id == m.self && m.owners[partition].ID != m.self {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

func (m *Machine) allReadSharedBodies(now int, remotes []Gateway) bool {
	allKnown := now >= discoveryBeats
	for _, g := range remotes {
		if g.Status == nil {
			allKnown = false
		} else if g.Status.Format < queue.Format {
			m.oldReleaseUntil = now + upgradeBeats
		}
	}
	return allKnown && now >= m.oldReleaseUntil
}
