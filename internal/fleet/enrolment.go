package fleet

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// An enrolment has two steps, so that neither a lost answer nor a crash locks a terminal out:
//
//  1. The terminal claims a name with a secret, and gets a token. It can repeat that with the same secret.
//  2. It saves the token, and confirms the claim. The first connection of the token confirms it too.
//
// A terminal that crashes in between has lost its secret, unless that is a lasting one. Its claim is then
// abandoned: after claimHold the name can be claimed anew, and the token of the abandoned claim is revoked.
// So at no time do two terminals have the name.

// claimHold is how long a claim without a lasting secret keeps others from the name.
const claimHold = 5 * time.Second

// checkClaim answers with the entry that a claim would make, or with the reason against it.
func (p *Partition) checkClaim(terminal string, claim *registrypb.NameClaim) *registrypb.RegistryAnswer {
	entry, _ := p.entryOrNew(terminal)
	earlier := entry.Claim
	now := time.Now().UnixMilli()
	repeated := earlier != nil && bytes.Equal(earlier.SecretHash, claim.SecretHash)
	switch {
	case repeated && !entry.Taken: // If the name has been online meanwhile, that was the superseded token, just before its revocation.
		earlier.Asked = now
		return &registrypb.RegistryAnswer{Entry: entry}
	case entry.Taken || earlier.GetLasting() || p.Table.WasEverOnline(terminal):
		return errNameTaken(terminal)
	case earlier != nil && now >= earlier.Asked && now < earlier.Asked+claimHold.Milliseconds():
		return refusal(wire.Code_CODE_BUSY, "%q is being enrolled; try again in a few seconds", terminal)
	}
	entry.Claim = &registrypb.NameClaim{
		SecretHash: claim.SecretHash, Lasting: claim.Lasting, Asked: now,
		Issued: max(claim.Issued, earlier.GetIssued()+1), Superseded: earlier.GetIssued(),
	}
	return &registrypb.RegistryAnswer{Entry: entry}
}

func errNameTaken(terminal string) *registrypb.RegistryAnswer {
	return refusal(wire.Code_CODE_FORBIDDEN,
		"%q belongs to another terminal, or is enrolled already; choose another name, or have an admin free it with `mooring fleet remove`", terminal)
}

func (p *Partition) claim(terminal string, claim *registrypb.NameClaim) *registrypb.RegistryAnswer {
	if full := p.checkSpace(); full != nil {
		return full
	}
	answer := p.checkClaim(terminal, claim)
	if answer.Failure == nil {
		p.putEntry(terminal, answer.Entry)
	}
	return answer
}

// confirm makes a claim final. The entry keeps the claim, so that a repeated confirmation is recognised.
func (p *Partition) confirm(terminal string, claim *registrypb.NameClaim) *registrypb.RegistryAnswer {
	entry := p.entry(terminal)
	if entry.GetClaim() == nil || !bytes.Equal(entry.Claim.SecretHash, claim.SecretHash) {
		return errNameTaken(terminal)
	}
	if !entry.Taken {
		entry.Taken = true
		p.putEntry(terminal, entry)
		p.host.enrolled.Inc()
	}
	return new(registrypb.RegistryAnswer)
}

// use counts a terminal against an enrolment token's limit. Each name counts once, however often it is enrolled.
func (p *Partition) use(tokenName string, use *registrypb.EnrolmentUse) *registrypb.RegistryAnswer {
	countKey := queue.EnrolmentPrefix + tokenName + "\x00" + string(binary.BigEndian.AppendUint64(nil, uint64(use.Issued)))
	if p.get(countKey+use.Terminal) != nil {
		return new(registrypb.RegistryAnswer)
	}
	count, _ := binary.Uvarint(p.get(countKey))
	if count >= use.Limit {
		return refusal(wire.Code_CODE_FORBIDDEN,
			"the enrolment token of %q has enrolled %d names, which is its limit; issue a new one", tokenName, count)
	}
	p.put(countKey, binary.AppendUvarint(nil, count+1))
	p.put(countKey+use.Terminal, []byte{})
	return new(registrypb.RegistryAnswer)
}
