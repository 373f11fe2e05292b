package agent

import (
	"fmt"
	"math"
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// A BodyKind says how to read a message's Body.
type BodyKind int

// The kinds of body.
const (
	BytesBody  = BodyKind(wire.BodyKind_BODY_KIND_UNSPECIFIED)
	TextBody   = BodyKind(wire.BodyKind_BODY_KIND_TEXT)
	MapBody    = BodyKind(wire.BodyKind_BODY_KIND_MAP)
	StreamBody = BodyKind(wire.BodyKind_BODY_KIND_STREAM)
	ProtoBody  = BodyKind(wire.BodyKind_BODY_KIND_PROTO)
	// JavaObjectBody is that of a JMS ObjectMessage. Mooring passes it on, and never decodes it.
	JavaObjectBody = BodyKind(wire.BodyKind_BODY_KIND_JAVA_OBJECT)
)

// Text returns a message whose body is text.
func Text(text string) *Message { return &Message{Body: []byte(text), Kind: TextBody} }

// Map returns a message whose body holds named values: strings, booleans, numbers, byte slices and nil.
// A map[string]any or an []any of those is a value too, nested at most 32 deep. The receiver reads it with [Message.Map].
func Map(entries map[string]any) (*Message, error) {
	values, err := toValues(entries, 0)
	if err != nil {
		return nil, err
	}
	return pack(MapBody, &wire.MapBody{Entries: values})
}

// Stream returns a message whose body is a list of strings, booleans, numbers, byte slices and nil.
// The receiver reads it with [Message.Stream].
func Stream(values ...any) (*Message, error) {
	body, err := toList(values, 0)
	if err != nil {
		return nil, err
	}
	return pack(StreamBody, body)
}

// Proto returns a message whose body is a protobuf message and the name of its type.
// The receiver reads it with [Message.Proto].
func Proto(value proto.Message) (*Message, error) {
	body, err := anypb.New(value)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return pack(ProtoBody, body)
}

// Text returns the body as a string.
func (m *Message) Text() string { return string(m.Body) }

// Map decodes a body that the function [Map] made. Integers arrive as int64, and floats as float64.
func (m *Message) Map() (map[string]any, error) {
	var body wire.MapBody
	if err := m.unpack(MapBody, &body); err != nil {
		return nil, err
	}
	return codec.GoValues(body.Entries), nil
}

// ExactMap is like Map, but the values keep the types that [Message.ExactProperties] lists.
func (m *Message) ExactMap() (map[string]any, error) {
	var body wire.MapBody
	if err := m.unpack(MapBody, &body); err != nil {
		return nil, err
	}
	entries := make(map[string]any, len(body.Entries))
	for key, value := range body.Entries {
		entries[key] = value.Typed()
	}
	return entries, nil
}

// Stream decodes a body that the function [Stream] made. Integers arrive as int64, and floats as float64.
func (m *Message) Stream() ([]any, error) { return m.stream((*wire.Value).Any) }

// ExactStream is like Stream, but the values keep the types that [Message.ExactProperties] lists.
func (m *Message) ExactStream() ([]any, error) { return m.stream((*wire.Value).Typed) }

func (m *Message) stream(convert func(*wire.Value) any) ([]any, error) {
	var body wire.StreamBody
	if err := m.unpack(StreamBody, &body); err != nil {
		return nil, err
	}
	values := make([]any, len(body.Values))
	for i, value := range body.Values {
		values[i] = convert(value)
	}
	return values, nil
}

// Proto decodes a body that the function [Proto] made from a value of the same type as into.
func (m *Message) Proto(into proto.Message) error {
	var body anypb.Any
	if err := m.unpack(ProtoBody, &body); err != nil {
		return err
	}
	if err := body.UnmarshalTo(into); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func pack(kind BodyKind, body proto.Message) (*Message, error) {
	encoded, err := proto.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return &Message{Body: encoded, Kind: kind}, nil
}

func (m *Message) unpack(kind BodyKind, body proto.Message) error {
	if m.Kind != kind || proto.Unmarshal(m.Body, body) != nil {
		return fmt.Errorf("%w: the body is not a %s; look at the message's Kind first",
			ErrInvalid, body.ProtoReflect().Descriptor().Name())
	}
	return nil
}

// exactTypes has the Go types that are narrower than a wire.Value's kind.
var exactTypes = map[reflect.Kind]wire.ExactType{
	reflect.Int8:    wire.ExactType_EXACT_TYPE_BYTE,
	reflect.Int16:   wire.ExactType_EXACT_TYPE_SHORT,
	reflect.Int32:   wire.ExactType_EXACT_TYPE_INT,
	reflect.Float32: wire.ExactType_EXACT_TYPE_FLOAT,
}

// toValue converts a value that is inside depth maps and lists, not counting the body or the properties themselves.
func toValue(v any, depth int) (*wire.Value, error) {
	switch v := v.(type) {
	case map[string]any:
		entries, err := toValues(v, depth+1)
		return &wire.Value{Kind: &wire.Value_Map{Map: &wire.MapBody{Entries: entries}}}, err
	case []any:
		list, err := toList(v, depth+1)
		return &wire.Value{Kind: &wire.Value_List{List: list}}, err
	case nil:
		return new(wire.Value), nil
	case []byte:
		return &wire.Value{Kind: &wire.Value_Data{Data: v}}, nil
	case Char:
		return &wire.Value{Kind: &wire.Value_Text{Text: v.String()}, Exact: wire.ExactType_EXACT_TYPE_CHAR}, nil
	}
	switch r := reflect.ValueOf(v); {
	case r.Kind() == reflect.String:
		return &wire.Value{Kind: &wire.Value_Text{Text: r.String()}}, nil
	case r.Kind() == reflect.Bool:
		return &wire.Value{Kind: &wire.Value_Flag{Flag: r.Bool()}}, nil
	case r.CanInt():
		return &wire.Value{Kind: &wire.Value_Integer{Integer: r.Int()}, Exact: exactTypes[r.Kind()]}, nil
	case r.CanUint() && r.Uint() <= math.MaxInt64:
		return &wire.Value{Kind: &wire.Value_Integer{Integer: int64(r.Uint())}}, nil
	case r.CanFloat():
		return &wire.Value{Kind: &wire.Value_Real{Real: r.Float()}, Exact: exactTypes[r.Kind()]}, nil
	}
	return nil, fmt.Errorf("%w: a %T; use a string, a boolean, a float or an integer that fits int64", ErrInvalid, v)
}

var errTooDeep = fmt.Errorf("%w: maps and lists nest over %d deep; flatten them", ErrInvalid, wire.MaxNesting)

func toList(items []any, depth int) (*wire.StreamBody, error) {
	if depth > wire.MaxNesting {
		return nil, errTooDeep
	}
	list := new(wire.StreamBody)
	for i, v := range items {
		value, err := toValue(v, depth)
		if err != nil {
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
		list.Values = append(list.Values, value)
	}
	return list, nil
}

func toValues(entries map[string]any, depth int) (map[string]*wire.Value, error) {
	if depth > wire.MaxNesting {
		return nil, errTooDeep
	}
	if len(entries) == 0 {
		return nil, nil
	}
	values := make(map[string]*wire.Value, len(entries))
	for key, v := range entries {
		var err error
		if values[key], err = toValue(v, depth); err != nil {
			return nil, fmt.Errorf("%q: %w", key, err)
		}
	}
	return values, nil
}
