// Package noise protects Mooring's UDP traffic. It has the Noise handshake by which a terminal
// logs in ([Initiate], [Respond]), the encrypted [Channel] that results from the handshake, and
// the [Signer] that authenticates datagrams between servers.
package noise

import (
	"bytes"
	"errors"

	"github.com/flynn/noise"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

// The reasons for which a datagram is rejected.
var (
	ErrForged   = errors.New("seal: datagram fails authentication")
	ErrReplayed = errors.New("seal: datagram was seen before, or is too old to tell")
)

// AnswerOverhead is the size of a login answer without its payload: the header, a public key and a tag.
const AnswerOverhead = wire.DatagramHeaderSize + 32 + tagSize

// An Ephemeral is a random private key, for one handshake.
type Ephemeral [32]byte

// newHandshake starts Noise_NNpsk0_25519_ChaChaPoly_SHA256, bound to one session and one token.
func newHandshake(id uint64, tok *token.Token, e Ephemeral, initiator bool) (*noise.HandshakeState, error) {
	return noise.NewHandshakeState(noise.Config{
		CipherSuite:  noise.NewCipherSuite(&cachedKeyDH{DHFunc: noise.DH25519}, noise.CipherChaChaPoly, noise.HashSHA256),
		Pattern:      noise.HandshakeNN,
		Initiator:    initiator,
		Random:       bytes.NewReader(e[:]),
		Prologue:     wire.Datagram{Kind: wire.DatagramLogin, ID: id, Body: tok.Public}.Append(nil),
		PresharedKey: tok.Secret,
	})
}

// An Initiator is a terminal's side of a handshake.
type Initiator struct {
	First []byte // the first handshake message, which every retransmission repeats

	id    uint64
	start func() (*noise.HandshakeState, []byte, error) // builds the state and the first message, the same each time
	state *noise.HandshakeState
}

// Initiate begins the handshake of the login session with the given id.
func Initiate(id uint64, tok *token.Token, e Ephemeral, payload []byte) (*Initiator, error) {
	i := &Initiator{id: id, start: func() (*noise.HandshakeState, []byte, error) {
		state, err := newHandshake(id, tok, e, true)
		if err != nil {
			return nil, nil, err
		}
		first, _, _, err := state.WriteMessage(nil, payload)
		return state, first, err
	}}
	var err error
	i.state, i.First, err = i.start()
	return i, err
}

// Finish reads the second handshake message. If that message is forged, Finish returns ErrForged
// and may be called again with the genuine one.
func (i *Initiator) Finish(second []byte) (payload []byte, c *Channel, err error) {
	payload, out, in, err := i.state.ReadMessage(nil, second)
	if err != nil {
		// The Noise library does not roll back every failed read, so rebuild the state.
		i.state, _, err = i.start()
		return nil, nil, errors.Join(ErrForged, err)
	}
	return payload, newChannel(i.id, out, in), nil
}

// A Responder is a login server's side of a handshake.
type Responder struct {
	Payload []byte // the payload of the first handshake message

	id    uint64
	state *noise.HandshakeState
}

// Respond checks that the first message was made with the token's secret.
// That takes only hashing; the costly key exchange is left to Finish.
func Respond(id uint64, tok *token.Token, e Ephemeral, first []byte) (*Responder, error) {
	state, err := newHandshake(id, tok, e, false)
	if err != nil {
		return nil, err
	}
	payload, _, _, err := state.ReadMessage(nil, first)
	if err != nil {
		return nil, ErrForged
	}
	return &Responder{Payload: payload, id: id, state: state}, nil
}

// Finish performs the key exchange. It returns the login answer as a complete datagram, and the session's Channel.
func (r *Responder) Finish(payload []byte) (answer []byte, c *Channel, err error) {
	header := wire.Datagram{Kind: wire.DatagramLoginAnswer, ID: r.id}.Append(nil)
	answer, in, out, err := r.state.WriteMessage(header, payload)
	if err != nil {
		return nil, nil, ErrForged
	}
	return answer, newChannel(r.id, out, in), nil
}
