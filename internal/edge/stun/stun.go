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

// ignored lists the comprehension-required attributes of RFC 8489 itself. None of them means
// anything in a request to a server that has no users.
var ignored = []stun.AttrType{
	stun.AttrMappedAddress, stun.AttrXORMappedAddress, stun.AttrErrorCode, stun.AttrUnknownAttributes,
	stun.AttrUsername, stun.AttrMessageIntegrity, stun.AttrRealm, stun.AttrNonce,
	stun.AttrMessageIntegritySHA256, stun.AttrPasswordAlgorithm, stun.AttrUserhash,
}

// An Answer is a response, and whether it must be sent from the server's other IP address or port.
type Answer struct {
	Data                 []byte
	ChangeIP, ChangePort bool
}

// Respond answers a request that came from client and arrived at the address asked. Other is
// the server's address that differs from asked in both IP and port, if there is one.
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
		// An attacker who wants amplification would forge a request without attributes, so
		// that request gets the shortest answer.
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

// readAttributes returns the change of address that a request asks for, and the comprehension-required
// attributes that this server does not support. RESPONSE-PORT and PADDING are unsupported on purpose.
func readAttributes(req *stun.Message, canChange bool) (a Answer, unknown stun.UnknownAttributes) {
	for _, attr := range req.Attributes {
		switch {
		case attr.Type == stun.AttrChangeRequest && len(attr.Value) == 4 && (canChange || attr.Value[3] == 0):
			a.ChangeIP = attr.Value[3]&changeIPFlag != 0
			a.ChangePort = attr.Value[3]&changePortFlag != 0
		case attr.Type.Required() && !slices.Contains(ignored, attr.Type) && len(unknown) < maxUnknown:
			unknown = append(unknown, attr.Type)
		}
	}
	return a, unknown
}

// origin returns the address that the answer is sent from.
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
