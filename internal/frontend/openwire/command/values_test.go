package command

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
	"github.com/mooring/mooring/pkg/wire"
)

func textValue(text string) *wire.Value { return &wire.Value{Kind: &wire.Value_Text{Text: text}} }

func integerValue(n int64, exact wire.ExactType) *wire.Value {
	return &wire.Value{Kind: &wire.Value_Integer{Integer: n}, Exact: exact}
}

func listValue(values ...*wire.Value) *wire.Value {
	return &wire.Value{Kind: &wire.Value_List{List: &wire.StreamBody{Values: values}}}
}

func mapValue(entries map[string]*wire.Value) *wire.Value {
	return &wire.Value{Kind: &wire.Value_Map{Map: &wire.MapBody{Entries: entries}}}
}

// valuesOfDepth generates the values that Java has a type for, in at most so many levels of maps and lists.
func valuesOfDepth(depth int) *rapid.Generator[*wire.Value] {
	sorts := []*rapid.Generator[*wire.Value]{
		rapid.Just(new(wire.Value)),
		rapid.Map(javaStrings, textValue),
		rapid.Map(rapid.Bool(), func(x bool) *wire.Value { return &wire.Value{Kind: &wire.Value_Flag{Flag: x}} }),
		rapid.Map(rapid.Int8(), func(x int8) *wire.Value { return integerValue(int64(x), wire.ExactType_EXACT_TYPE_BYTE) }),
		rapid.Map(rapid.Int16(), func(x int16) *wire.Value { return integerValue(int64(x), wire.ExactType_EXACT_TYPE_SHORT) }),
		rapid.Map(rapid.Int32(), func(x int32) *wire.Value { return integerValue(int64(x), wire.ExactType_EXACT_TYPE_INT) }),
		rapid.Map(rapid.Int64(), func(x int64) *wire.Value { return integerValue(x, wire.ExactType_EXACT_TYPE_UNSPECIFIED) }),
		rapid.Map(rapid.Float64(), func(x float64) *wire.Value { return &wire.Value{Kind: &wire.Value_Real{Real: x}} }),
		rapid.Map(rapid.Float32(), func(x float32) *wire.Value {
			return &wire.Value{Kind: &wire.Value_Real{Real: float64(x)}, Exact: wire.ExactType_EXACT_TYPE_FLOAT}
		}),
		rapid.Map(rapid.Int32Range(0, 0xd7ff), func(x rune) *wire.Value {
			return &wire.Value{Kind: &wire.Value_Text{Text: string(x)}, Exact: wire.ExactType_EXACT_TYPE_CHAR}
		}),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(x []byte) *wire.Value { return &wire.Value{Kind: &wire.Value_Data{Data: x}} }),
	}
	if depth > 0 {
		items := valuesOfDepth(depth - 1)
		sorts = append(sorts,
			rapid.Map(rapid.SliceOfN(items, 0, 4), func(x []*wire.Value) *wire.Value { return listValue(x...) }),
			rapid.Map(rapid.MapOfN(javaStrings, items, 0, 4), mapValue))
	}
	return rapid.OneOf(sorts...)
}

func TestValuesSurviveTheWire(t *testing.T) {
	values := valuesOfDepth(3)
	seeded.Check(t, func(t *rapid.T) {
		list := rapid.SliceOf(values).Draw(t, "stream")
		if got, err := DecodeStream(AppendStream(nil, list)); err != nil || !proto.Equal(listValue(got...), listValue(list...)) {
			t.Fatalf("the stream comes back as %v, %v", got, err)
		}
		entries := rapid.MapOf(javaStrings, values).Draw(t, "map")
		for _, encoding := range []TextEncoding{ModifiedUTF8, StandardUTF8} {
			encoded := AppendMap(nil, entries, encoding)
			if got, err := DecodeMap(encoded); err != nil || !proto.Equal(mapValue(got), mapValue(entries)) {
				t.Fatalf("the map comes back as %v, %v", got, err)
			}
			for size := 1; size < len(encoded); size++ {
				if _, err := DecodeMap(encoded[:size]); !errors.Is(err, ErrMalformed) {
					t.Fatalf("%d bytes of the map give %v", size, err)
				}
			}
		}
	})
}

func TestLayoutsOfValues(t *testing.T) {
	long := strings.Repeat("x", longText)
	for encoded, want := range map[string]any{
		"\x00":                                 nil,
		"\x01\x01":                             true,
		"\x02\xff":                             int8(-1),
		"\x03\x20\xac":                         wire.Char('€'),
		"\x04\xff\xfe":                         int16(-2),
		"\x05\xff\xff\xff\xfd":                 int32(-3),
		"\x06\x80\x00\x00\x00\x00\x00\x00\x00": int64(math.MinInt64),
		"\x07\xff\xf0\x00\x00\x00\x00\x00\x00": math.Inf(-1),
		"\x08\x3f\xc0\x00\x00":                 float32(1.5),
		"\x09\x00\x02\xc0\x80":                 "\x00",
		"\x0a\x00\x00\x00\x01\xff":             []byte{0xff},
		"\x0b\x00\x00\x00\x01\x00\x01k\x00":    map[string]any{"k": nil},
		"\x0c\x00\x00\x00\x01\x01\x00":         []any{false},
		"\x0d\x00\x00\x20\x00" + long:          long,
	} {
		values, err := DecodeStream([]byte(encoded))
		if err != nil || len(values) != 1 || !reflect.DeepEqual(values[0].Typed(), want) {
			t.Errorf("%.20x is read as %.80v, %v", encoded, values, err)
		}
		if again := AppendStream(nil, values); string(again) != encoded {
			t.Errorf("%.20x is written as %.20x", encoded, again)
		}
	}
}

func TestOnlyAMapsOwnTextsCanBeStandardUTF8(t *testing.T) {
	entries := map[string]*wire.Value{"\x00": textValue("\x00"), "l": listValue(textValue("\x00"))}
	const want = "\x00\x00\x00\x02" + "\x00\x02\xc0\x80\x09\x00\x01\x00" + "\x00\x01l\x0c\x00\x00\x00\x01\x09\x00\x02\xc0\x80"
	if got := AppendMap(nil, entries, StandardUTF8); string(got) != want {
		t.Errorf("%x, want %x", got, want)
	}
}

func TestAValueThatDoesNotFitItsJavaTypeIsWidened(t *testing.T) {
	emoji := textValue("😀")
	emoji.Exact = wire.ExactType_EXACT_TYPE_CHAR
	got, err := DecodeStream(AppendStream(nil, []*wire.Value{emoji, integerValue(300, wire.ExactType_EXACT_TYPE_BYTE), nil}))
	if err != nil || !reflect.DeepEqual(listValue(got...).Typed(), []any{"😀", int64(300), nil}) {
		t.Errorf("%v, %v", got, err)
	}
}

func TestAnAbsentMapIsEmpty(t *testing.T) {
	for _, encoded := range []string{"", "\xff\xff\xff\xff"} {
		if got, err := DecodeMap([]byte(encoded)); err != nil || len(got) != 0 {
			t.Errorf("%x gives %v, %v", encoded, got, err)
		}
	}
}

func TestLimitsAndFaultsOfValues(t *testing.T) {
	lists := func(depth int) string { return strings.Repeat("\x0c\x00\x00\x00\x01", depth) + "\x00" }
	maps := func(depth int) string { return strings.Repeat("\x0b\x00\x00\x00\x01\x00\x00", depth) + "\x00" }
	nulls := func(n int) string { return string(bytes.Repeat([]byte{tagNull}, n)) }
	for name, test := range map[string]struct {
		encoded string
		want    error
	}{
		"the deepest lists":            {lists(wire.MaxNesting), nil},
		"two of those":                 {lists(wire.MaxNesting) + maps(wire.MaxNesting), nil},
		"lists too deep":               {lists(wire.MaxNesting + 1), ErrTooLarge},
		"maps far too deep":            {maps(100_000), ErrTooLarge},
		"the most values":              {nulls(MaxValues), nil},
		"a value too many":             {nulls(MaxValues + 1), ErrTooLarge},
		"too many inside a list":       {"\x0c\x7f\xff\xff\xff" + nulls(MaxValues), ErrTooLarge},
		"a count without its items":    {"\x0c\x7f\xff\xff\xff", ErrMalformed},
		"a count without its entries":  {"\x0b\x7f\xff\xff\xff", ErrMalformed},
		"a length without its bytes":   {"\x0a\x7f\xff\xff\xff", ErrMalformed},
		"an unknown tag":               {"\x0e", ErrMalformed},
		"half a character as a char":   {"\x03\xd8\x3d", ErrUnsupported},
		"half a character as a string": {"\x0d\x00\x00\x00\x03\xed\xa0\xbd", ErrUnsupported},
	} {
		if _, err := DecodeStream([]byte(test.encoded)); !errors.Is(err, test.want) {
			t.Errorf("%s: %v, want %v", name, err, test.want)
		}
	}
}
