package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/common/await"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	// callTimeout is how long a call waits for its partition. It covers a change of owner.
	callTimeout = 15 * time.Second
	// maxRetryWait is the longest wait before a call looks for its partition's owner again.
	maxRetryWait = 200 * time.Millisecond
)

var errUnanswered = wire.Fail(wire.Code_CODE_BUSY, "the registry has not answered, because its store is slow or its gateway is being replaced; try again")

// A Router takes calls to the owners of partitions.
type Router interface {
	PartitionOf(name string) int
	// CheckUpgraded fails while a gateway that has no registry may own a partition.
	CheckUpgraded() *wire.Failure
	// CallPartition is Partition.Call for any partition. The answer is nil if the call has reached no owner.
	CallPartition(call *registrypb.RegistryCall, answer AnswerFunc)
}

// A Directory is the registry and the history of all partitions. Its methods block until the change is stored, for at most
// callTimeout. They check no grant. After a failure with CODE_BUSY the change may have been made, and it is safe to make it again.
type Directory struct {
	router   Router
	lifetime context.Context
}

// NewDirectory returns a Directory. Once ctx ends, its calls fail without waiting.
func NewDirectory(ctx context.Context, router Router) *Directory {
	return &Directory{router: router, lifetime: ctx}
}

// Within returns a Directory whose calls wait only until ctx ends.
func (d *Directory) Within(ctx context.Context) *Directory { return NewDirectory(ctx, d.router) }

// ask makes a call about a name.
func (d *Directory) ask(name string, call *registrypb.RegistryCall) (*registrypb.RegistryAnswer, *wire.Failure) {
	call.Name = name
	return d.askPartition(d.router.PartitionOf(name), call)
}

func (d *Directory) askPartition(partition int, call *registrypb.RegistryCall) (*registrypb.RegistryAnswer, *wire.Failure) {
	if failure := d.router.CheckUpgraded(); failure != nil {
		return nil, failure
	}
	call.Partition = uint32(partition)
	ctx, cancel := context.WithTimeout(d.lifetime, callTimeout)
	defer cancel()
	for wait := time.Millisecond; ; wait = min(2*wait, maxRetryWait) {
		answered := make(chan *registrypb.RegistryAnswer, 1)
		d.router.CallPartition(call, func(answer *registrypb.RegistryAnswer) { answered <- answer })
		select {
		case answer := <-answered:
			if answer != nil {
				return answer, answer.Failure
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil || !await.Sleep(ctx, wait) {
			return nil, errUnanswered
		}
	}
}

// LookUp returns a name's entry, or nil if it is not registered.
func (d *Directory) LookUp(name string) (*registrypb.RegistryEntry, *wire.Failure) {
	answer, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_LookUp{LookUp: new(registrypb.Nothing)}})
	return answer.GetEntry(), failure
}

// LookUpTracker returns a name's entry, and what it has last reported. Either may be absent.
func (d *Directory) LookUpTracker(name string) (*registrypb.RegistryAnswer, *wire.Failure) {
	answer, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_LookUpTracker{LookUpTracker: new(registrypb.Nothing)}})
	if failure != nil {
		return nil, failure
	}
	return answer, nil
}

// Acknowledge closes a tracker's SOS.
func (d *Directory) Acknowledge(sos *wire.Acknowledgement) *wire.Failure {
	_, failure := d.ask(sos.Name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Acknowledge{Acknowledge: sos}})
	return failure
}

// Register applies a change whose names are valid and whose labels are normalized, or with change.Check only checks it.
// Each partition applies all of its part or none.
func (d *Directory) Register(change *wire.RegistryChange, actor string) (*wire.RegistryResult, *wire.Failure) {
	parts := make(map[int][]*wire.Registration)
	for _, r := range change.Registrations {
		partition := d.router.PartitionOf(r.Name)
		parts[partition] = append(parts[partition], r)
	}
	partitions := slices.Sorted(maps.Keys(parts))
	answers := make([]*registrypb.RegistryAnswer, len(partitions))
	failures := make([]*wire.Failure, len(partitions))
	var asking sync.WaitGroup
	for i, partition := range partitions {
		part := &wire.RegistryChange{Registrations: parts[partition], Check: change.Check}
		call := &registrypb.RegistryCall{Actor: actor, Verb: &registrypb.RegistryCall_Register{Register: part}}
		asking.Go(func() { answers[i], failures[i] = d.askPartition(partition, call) })
	}
	asking.Wait()
	if failure := cmp.Or(failures...); failure != nil {
		return nil, failure
	}
	total := new(wire.RegistryResult)
	for _, answer := range answers {
		if answer.Registered.GetCause() != "" {
			return answer.Registered, nil
		}
		total.Created += answer.Registered.GetCreated()
	}
	return total, nil
}

// Take registers a name as having an owner, so that it cannot be enrolled. A credential that has claims replaces the name's own.
func (d *Directory) Take(name string, credential *registrypb.Credential) *wire.Failure {
	_, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Take{Take: cmp.Or(credential, new(registrypb.Credential))}})
	return failure
}

// CheckClaim says why Claim would fail, if so.
func (d *Directory) CheckClaim(name string, claim *registrypb.NameClaim) *wire.Failure {
	_, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_CheckClaim{CheckClaim: claim}})
	return failure
}

// Claim is the first step of an enrolment. It returns the claim as it is stored, which for a repeated one has the earlier times.
func (d *Directory) Claim(name string, claim *registrypb.NameClaim) (*registrypb.NameClaim, *wire.Failure) {
	answer, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Claim{Claim: claim}})
	return answer.GetEntry().GetClaim(), failure
}

// Confirm is the second step of an enrolment.
func (d *Directory) Confirm(name string, claim *registrypb.NameClaim) *wire.Failure {
	_, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Confirm{Confirm: claim}})
	return failure
}

// Use counts a terminal against the limit of an enrolment token.
func (d *Directory) Use(enrolment *wire.Claims, terminal string) *wire.Failure {
	use := &registrypb.EnrolmentUse{Issued: enrolment.Issued, Limit: enrolment.Enrolment.Limit, Terminal: terminal}
	_, failure := d.ask(enrolment.Name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Use{Use: use}})
	return failure
}

// Unregister deletes a name's entry, with its labels and its credential.
func (d *Directory) Unregister(name string) *wire.Failure {
	_, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Unregister{Unregister: new(registrypb.Nothing)}})
	return failure
}

// Erase deletes a name's history and, unless it is registered or online, its presence.
func (d *Directory) Erase(name string) *wire.Failure {
	_, failure := d.ask(name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Erase{Erase: new(registrypb.Nothing)}})
	return failure
}

// History returns a page of the records that have reached the partition. The query must have a name and kinds.
func (d *Directory) History(query *wire.HistoryQuery) (*wire.HistoryPage, *wire.Failure) {
	answer, failure := d.ask(query.Name, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_History{History: query}})
	return answer.GetHistory(), failure
}
