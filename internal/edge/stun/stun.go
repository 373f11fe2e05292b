// Package stun answers Binding requests (RFC 8489, with RFC 5780 where the
// server has a second address). It does no I/O. An answer is only ever meant for
// the address that the request came from.
package stun

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/pion/stun/v3"
)

// ErrNotBinding is returned for anything but a well-formed Binding request.
var ErrNotBinding = errors.New("stun: not a Binding request")

// The flags of CHANGE-REQUEST, in its last byte.
const (
	changeIPFlag   = 0x04
	changePortFlag = 0x02
)

const (
	headerSize = 20
	maxUnknown = 4 // the attributes that an error lists
)

// ignored are RFC 8489's own attributes that must be understood, none of which
// means anything in a request to a server without users.
var ignored = []stun.AttrType{
	stun.AttrMappedAddress, stun.AttrXORMappedAddress, stun.AttrErrorCode, stun.AttrUnknownAttributes,
	stun.AttrUsername, stun.AttrMessageIntegrity, stun.AttrRealm, stun.AttrNonce,
	stun.AttrMessageIntegritySHA256, stun.AttrPasswordAlgorithm, stun.AttrUserhash,
}

// An Answer is a response, and where it must leave from.
type Answer struct {
	Data                 []byte
	ChangeIP, ChangePort bool
}

// Respond answers a request that came from client to the address asked. Other
// is the server's address that differs from that in both IP and port, if it has one.
func Respond(request []byte, client, asked, other netip.AddrPort) (Answer, error) {
	req := &stun.Message{Raw: request}
	stun.WithStrict(true)(req) // drops the attributes that follow MESSAGE-INTEGRITY
	if req.Decode() != nil || req.Type != stun.BindingRequest || len(request) != headerSize+int(req.Length) {
		return Answer{}, ErrNotBinding
	}
	fingerprinted := req.Contains(stun.AttrFingerprint)
	if fingerprinted && stun.Fingerprint.Check(req) != nil {
		return Answer{}, ErrNotBinding
	}
	answer, unknown := readAttributes(req, other.IsValid())
	parts := []stun.Setter{stun.NewTransactionIDSetter(req.TransactionID)}
	if len(unknown) > 0 {
		answer = Answer{}
		parts = append(parts, stun.BindingError, stun.ErrorCodeAttribute{Code: stun.CodeUnknownAttribute}, unknown)
	} else {
		parts = append(parts, stun.BindingSuccess, &stun.XORMappedAddress{IP: client.Addr().AsSlice(), Port: int(client.Port())})
		if other.IsValid() {
			parts = append(parts, &stun.OtherAddress{IP: other.Addr().AsSlice(), Port: int(other.Port())})
		}
		// A bare request is what an attacker would forge, so it gets the fewest bytes.
		if other.IsValid() && len(req.Attributes) > 0 {
			parts = append(parts, answer.origin(asked, other))
		}
	}
	if fingerprinted {
		parts = append(parts, stun.Fingerprint)
	}
	response, err := stun.Build(parts...)
	if err != nil {
		return Answer{}, err
	}
	answer.Data = response.Raw
	return answer, nil
}

// readAttributes returns the change that is asked for, and the attributes that
// must be understood but are not. RESPONSE-PORT and PADDING are among those on purpose.
func readAttributes(req *stun.Message, canChange bool) (a Answer, unknown stun.UnknownAttributes) {
	for _, attr := range req.Attributes {
		switch {
		case attr.Type == stun.AttrChangeRequest && len(attr.Value) == 4 && (canChange || attr.Value[3] == 0):
			a.ChangeIP, a.ChangePort = attr.Value[3]&changeIPFlag != 0, attr.Value[3]&changePortFlag != 0
		case attr.Type.Required() && !slices.Contains(ignored, attr.Type) && len(unknown) < maxUnknown:
			unknown = append(unknown, attr.Type)
		}
	}
	return a, unknown
}

func (a Answer) origin(asked, other netip.AddrPort) *stun.ResponseOrigin {
	origin := &stun.ResponseOrigin{IP: asked.Addr().AsSlice(), Port: int(asked.Port())}
	if a.ChangeIP {
		origin.IP = other.Addr().AsSlice()
	}
	if a.ChangePort {
		origin.Port = int(other.Port())
	}
	return origin
}
