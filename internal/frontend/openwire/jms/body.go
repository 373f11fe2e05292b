package jms

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// MaxEncoded returns how many bytes a body may take in Java's encoding, if it may take maxBody in Mooring's.
// A text can be twice as long there, and so can small numbers.
func MaxEncoded(maxBody int) int { return 2*maxBody + 1<<10 }

// readBody gives content the body of a Java message. That may point into m.
func readBody(m *command.Message, content *wire.Content, maxBody int) (err error) {
	encoded := m.Body
	if m.Compressed && len(encoded) > 0 {
		encoded, err = inflate(m, MaxEncoded(maxBody))
		if err != nil {
			return err
		}
	}
	switch m.Kind {
	case command.TypeMessage:
		content.Body = encoded
		content.NoBody = len(encoded) == 0
	case command.TypeBytesMessage:
		content.Body = encoded
	case command.TypeObjectMessage:
		content.BodyKind = wire.BodyKind_BODY_KIND_JAVA_OBJECT
		content.Body = encoded
	case command.TypeTextMessage:
		content.BodyKind = wire.BodyKind_BODY_KIND_TEXT
		content.NoBody = len(encoded) == 0
		if !content.NoBody {
			content.Body, err = command.DecodeText(encoded)
		}
	case command.TypeMapMessage:
		var body wire.MapBody
		body.Entries, err = command.DecodeMap(encoded)
		content.BodyKind = wire.BodyKind_BODY_KIND_MAP
		content.Body = codec.Encode(&body)
	case command.TypeStreamMessage:
		var body wire.StreamBody
		body.Values, err = command.DecodeStream(encoded)
		content.BodyKind = wire.BodyKind_BODY_KIND_STREAM
		content.Body = codec.Encode(&body)
	default:
		return fmt.Errorf("%w: it is a blob message, and Mooring stores no blobs; send a BytesMessage, or the URL as text", command.ErrUnsupported)
	}
	if size := len(content.Body); size > maxBody {
		return fmt.Errorf("%w: it has %d bytes, limit %d; split it or raise gateway.max-body", command.ErrTooLarge, size, maxBody)
	}
	return err
}

// inflate returns a compressed message's body, and fails as soon as that grows past limit.
func inflate(m *command.Message, limit int) ([]byte, error) {
	compressed, wanted := m.Body, int64(limit)+1
	// A bytes message states its true length, and Java pads it with more.
	statesLength := m.Kind == command.TypeBytesMessage && len(compressed) >= 4
	if statesLength {
		wanted = min(wanted, int64(binary.BigEndian.Uint32(compressed)))
		compressed = compressed[4:]
	}
	reader, err := zlib.NewReader(bytes.NewReader(compressed))
	var inflated []byte
	if err == nil {
		inflated, err = io.ReadAll(io.LimitReader(reader, wanted))
	}
	switch {
	case len(inflated) > limit:
		return nil, fmt.Errorf("%w: it inflates to over %d bytes; split it or raise gateway.max-body", command.ErrTooLarge, limit)
	case err != nil:
		return nil, fmt.Errorf("%w: it cannot be inflated: %w", command.ErrMalformed, err)
	case statesLength && int64(len(inflated)) < wanted:
		return nil, fmt.Errorf("%w: it inflates to less than its stated length", command.ErrMalformed)
	}
	return inflated, nil
}

// writeBody gives m the kind and the body for a content. A body that Java has no kind for becomes bytes.
// So does one that nests too deeply, which would overflow the client's stack.
func writeBody(m *command.Message, content *wire.Content, encoding command.TextEncoding) {
	var entries wire.MapBody
	var list wire.StreamBody
	absent := content.NoBody && len(content.Body) == 0
	switch kind := content.BodyKind; {
	case kind == wire.BodyKind_BODY_KIND_TEXT:
		m.Kind = command.TypeTextMessage
		if !absent {
			m.Body = command.EncodeText(content.Body)
		}
	case kind == wire.BodyKind_BODY_KIND_MAP && proto.Unmarshal(content.Body, &entries) == nil && !codec.AnyTooDeep(entries.Entries):
		m.Kind = command.TypeMapMessage
		m.Body = command.AppendMap(nil, entries.Entries, encoding)
	case kind == wire.BodyKind_BODY_KIND_STREAM && proto.Unmarshal(content.Body, &list) == nil && !slices.ContainsFunc(list.Values, codec.TooDeep):
		m.Kind = command.TypeStreamMessage
		m.Body = command.AppendStream(nil, list.Values)
	case kind == wire.BodyKind_BODY_KIND_JAVA_OBJECT:
		m.Kind = command.TypeObjectMessage
		m.Body = content.Body
	case absent:
		m.Kind = command.TypeMessage
	default:
		m.Kind = command.TypeBytesMessage
		m.Body = content.Body
	}
	if len(m.Body) == 0 {
		m.Body = nil
	}
}
