package mesh

import (
	"github.com/mooring/mooring/internal/codec/meshpb"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/internal/fleet"
)

// CallPartition implements broker.Mesh.
func (m *Mesh) CallPartition(call *registrypb.RegistryCall, answer fleet.AnswerFunc) {
	_, owner := m.shards[call.Partition].owner()
	if owner == nil {
		m.callOwnPartition(call, answer)
		return
	}
	q := &meshpb.Question{Asked: &meshpb.Question_Registry{Registry: call}}
	q.Id = owner.questions.Add(q, func(result *meshpb.Result) { answer(result.GetRegistry()) })
	owner.trunk.Send(meshpb.KindQuestion, q)
}

// callOwnPartition answers nil unless this gateway owns the call's partition.
func (m *Mesh) callOwnPartition(call *registrypb.RegistryCall, answer fleet.AnswerFunc) {
	var own *fleet.Partition
	if int(call.Partition) < len(m.shards) {
		own = m.shards[call.Partition].fleet.Load()
	}
	if own == nil {
		answer(nil)
	} else {
		own.Call(call, answer)
	}
}
