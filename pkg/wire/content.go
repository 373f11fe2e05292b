package wire

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

// Any returns the value as a string, int64, float64, bool or []byte, or nil if there is none.
func (v *Value) Any() any {
	switch kind := v.GetKind().(type) {
	case *Value_Text:
		return kind.Text
	case *Value_Integer:
		return kind.Integer
	case *Value_Real:
		return kind.Real
	case *Value_Flag:
		return kind.Flag
	case *Value_Data:
		return kind.Data
	}
	return nil
}

// MessageID returns the id of the persistent message that an Agent instance sent with the given Envelope id.
func MessageID(instance, id uint64) string {
	text := hex.AppendEncode(make([]byte, 0, 40), binary.BigEndian.AppendUint64(make([]byte, 0, 8), instance))
	return string(strconv.AppendUint(append(text, '-'), id, 10))
}
