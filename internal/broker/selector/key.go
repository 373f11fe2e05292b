package selector

import (
	"hash/maphash"
	"maps"
	"math"
	"slices"
)

// seed makes keys unpredictable, so that no sender can choose values that collide.
var seed = maphash.MakeSeed()

// Key lets an index find the messages that a selector may match.
//
// It returns the identifiers that the selector requires to equal a constant, sorted, and a
// hash of those constants. For "dev = 7 AND speed > 80" the identifiers are just "dev".
// Every message that matches has that hash as its KeyOf. The reverse does not hold, so the
// caller still calls Match. Identifiers for which skip returns true are left out.
func (s *Selector) Key(skip func(identifier string) bool) (identifiers []string, key uint64) {
	if s == nil {
		return nil, 0
	}
	constants := make(map[string]value)
	s.root.collectEqualities(constants)
	identifiers = slices.DeleteFunc(slices.Sorted(maps.Keys(constants)), skip)
	for _, identifier := range identifiers {
		key = mix(key, constants[identifier])
	}
	return identifiers, key
}

// KeyOf returns the hash of a message's values for the identifiers that Key gave. If the
// message lacks one of them, no such selector can match it, and ok is false.
func KeyOf(identifiers []string, lookup func(identifier string) any) (key uint64, ok bool) {
	for _, identifier := range identifiers {
		v := valueOf(lookup(identifier))
		if v.kind == kindNull {
			return 0, false
		}
		key = mix(key, v)
	}
	return key, true
}

// collectEqualities adds to constants each "name = constant" that must hold for n to be true,
// where the constant is a number or a string.
func (n *node) collectEqualities(constants map[string]value) {
	if n.form == formAnd {
		for _, arg := range n.args {
			arg.collectEqualities(constants)
		}
		return
	}
	if n.form != formCompare || n.ops[0] != symEqual {
		return
	}
	name, other := n.args[0], n.args[1]
	if name.form == formConstant {
		name, other = other, name
	}
	isName := name.form == formName || name.form == formAsNumber
	isConstant := other.form == formConstant && (other.constant.isNumber() || other.constant.kind == kindString)
	if isName && isConstant {
		constants[name.name] = other.constant
	}
}

// mix adds a value to a hash. Values that any selector takes as equal get the same hash:
// 7, 7.0 and, since a converting selector reads it as a number, '7'.
func mix(key uint64, v value) uint64 {
	type part struct {
		key, number uint64
		text        string
	}
	v = asNumber(v)
	if !v.isNumber() {
		return maphash.Comparable(seed, part{key: key, text: v.text})
	}
	if v.double == 0 { // negative zero equals zero, but has different bits
		v.double = 0
	}
	return maphash.Comparable(seed, part{key: key, number: math.Float64bits(v.double)})
}
