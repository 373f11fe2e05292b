package command

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// commandTypes has every type that can be a frame.
var commandTypes = func() (types []Type) {
	for t := range 256 {
		if _, isCommand := newObject(Type(t)).(Command); isCommand {
			types = append(types, Type(t))
		}
	}
	return types
}()

// drawCommand returns a command of any type. It fills the fields by reflection, so a field that its type forgets to code fails the tests.
func drawCommand(t *rapid.T) Command {
	return drawObject(t, rapid.SampledFrom(commandTypes).Draw(t, "type")).(Command)
}

func drawObject(t *rapid.T, kind Type) Object {
	object := newObject(kind)
	drawFields(t, reflect.ValueOf(object).Elem())
	// These are the fields that depend on others, or that the wire has in a narrower form.
	switch o := object.(type) {
	case *WireFormat:
		o.Header = Header{}
		o.Inactivity = time.Duration(rapid.IntRange(0, 86_400_000).Draw(t, "inactivity")) * time.Millisecond
		o.InitialDelay = time.Duration(rapid.IntRange(0, 86_400_000).Draw(t, "delay")) * time.Millisecond
	case *Message:
		o.Size = messageOverhead + len(o.Body) + len(o.Properties)
	case *Response:
		o.failed = o.Exception != nil
	case *TransactionID:
		o.XA = kind == TypeXATransaction
		if o.XA {
			*o = TransactionID{XA: true}
		}
	}
	return object
}

// nestedTypes has the types that each sort of field can hold.
var nestedTypes = map[reflect.Type][]Type{
	reflect.TypeFor[Object]():         {TypeConsumerID, TypeSessionID, TypeDestinationInfo},
	reflect.TypeFor[*Destination]():   {TypeQueue, TypeTopic, TypeTemporaryQueue, TypeTemporaryTopic},
	reflect.TypeFor[*Message]():       {TypeMessage, TypeTextMessage, TypeBlobMessage},
	reflect.TypeFor[*TransactionID](): {TypeLocalTransaction, TypeXATransaction},
}

func drawFields(t *rapid.T, v reflect.Value) {
	for field, value := range v.Fields() {
		if field.IsExported() && field.Type != reflect.TypeFor[Type]() {
			drawField(t, field.Name, value)
		}
	}
}

func drawField(t *rapid.T, name string, v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		drawFields(t, v)
	case v.Kind() == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, name))
	case v.Kind() == reflect.String:
		v.SetString(javaStrings.Draw(t, name))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, name))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, name))
	case rapid.IntRange(0, 3).Draw(t, name+" presence") == 0:
	case v.Kind() == reflect.Slice:
		v.SetBytes(append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, name)...))
	case nestedTypes[v.Type()] != nil:
		v.Set(reflect.ValueOf(drawObject(t, rapid.SampledFrom(nestedTypes[v.Type()]).Draw(t, name))))
	default:
		v.Set(reflect.New(v.Type().Elem()))
		drawFields(t, v.Elem())
	}
}

// unframed returns a command's bytes without the length.
func unframed(cmd Command) []byte { return Append(nil, cmd)[lengthSize:] }

func TestEveryCommandSurvivesTheWire(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for _, kind := range commandTypes {
			sent := drawObject(t, kind).(Command)
			got, err := Decode(unframed(sent))
			if err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("%+v arrives as %+v, %v", sent, got, err)
			}
		}
	})
}

func TestAFrameOfTheWrongLengthIsAnErrorThatCanBeAnswered(t *testing.T) {
	const headerEnd = 1 + 4 + 1
	seeded.Check(t, func(t *rapid.T) {
		sent := drawCommand(t)
		frame := append(unframed(sent), 0)
		for size := 1; size <= len(frame); size++ {
			if size == len(frame)-1 {
				continue
			}
			got, err := Decode(frame[:size])
			if !errors.Is(err, ErrMalformed) || got.Type() != sent.Type() || size >= headerEnd && *got.Head() != *sent.Head() {
				t.Fatalf("%d bytes of %+v give %+v, %v", size, sent, got, err)
			}
		}
	})
}

// A round trip cannot show that two fields are swapped, so these layouts are written out from the protocol.
func TestLayouts(t *testing.T) {
	const one, two, three = "\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x00\x00\x00\x02", "\x00\x00\x00\x00\x00\x00\x00\x03"
	const head, textC = "\x00\x00\x00\x07\x01", "\x01\x00\x01c"
	header := Header{CommandID: 7, ResponseRequired: true}
	for want, cmd := range map[string]Command{
		"\x04" + head + "\x01\x79" + textC + one:                &SessionInfo{Header: header, ID: &SessionID{Connection: "c", Session: 1}},
		"\x0c" + head + "\x01\x7a" + textC + one + two + three:  &Remove{Header: header, ID: &ConsumerID{"c", 1, 2}, LastDelivered: 3},
		"\x0c" + head + "\x01\x7b" + textC + two + one + three:  &Remove{Header: header, ID: &ProducerID{"c", 1, 2}, LastDelivered: 3},
		"\x1e" + head + "\x00\x00\x00\x09":                      &Response{Header: header, To: 9},
		"\x1f" + head + "\x00\x00\x00\x09\x01" + textC + "\x00": &Response{Header: header, To: 9, Exception: &Exception{Class: "c"}},
		"\x03" + head + "\x00" + textC + "\x01\x00\x01p\x01\x00\x01u\x00\x00\x00\x00\x01\x00\x00": &ConnectionInfo{
			Header: header, ClientID: "c", Password: "p", User: "u", Failover: true,
		},
	} {
		if got := unframed(cmd); string(got) != want {
			t.Errorf("%+v is\n%x, want\n%x", cmd, got, want)
		}
	}
}

func TestFieldsThatMooringIgnoresArePassedOver(t *testing.T) {
	const peers = "\x01\x00\x02" + "\x01\x7c\x01\x00\x01a" + "\x00" // a list of a broker's id and nothing
	frame := "\x02\x00\x00\x00\x00\x00" + "\x00" + "\x01\x00\x03url" + peers + "\x01\x00\x04name" + strings.Repeat("\x01", 13) + "\x01\x00\x01\xff\x00"
	got, err := Decode([]byte(frame))
	if err != nil || !reflect.DeepEqual(got, &BrokerInfo{Name: "name"}) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestBadFrames(t *testing.T) {
	const head = "\x00\x00\x00\x07\x01"
	for name, test := range map[string]struct {
		frame string
		want  error
	}{
		"a command between brokers":      {"\x5b" + head + "more", ErrUnsupported},
		"an identifier as a command":     {"\x64" + head, ErrUnsupported},
		"a queue for a session's id":     {"\x04" + head + "\x01\x64\x00", ErrMalformed},
		"an unknown nested type":         {"\x0c" + head + "\x01\xee", ErrMalformed},
		"half a character in a name":     {"\x09" + head + "\x00\x01\x00\x03\xed\xa0\xbd\x00", ErrUnsupported},
		"a negative length":              {"\x12" + head + "\x00\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff", ErrMalformed},
		"a list longer than its frame":   {"\x08" + head + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\x00", ErrMalformed},
		"a greeting of another protocol": {"\x01PassiveQ\x00\x00\x00\x0c\x00", ErrMalformed},
	} {
		got, err := Decode([]byte(test.frame))
		if !errors.Is(err, test.want) || got.Type() != Type(test.frame[0]) || got.Type() != TypeWireFormat && got.Head().CommandID != 7 {
			t.Errorf("%s: %+v, %v; want %v", name, got, err, test.want)
		}
	}
}

func TestAFailureWithoutAnExceptionIsNoSuccess(t *testing.T) {
	got, err := Decode([]byte("\x1f\x00\x00\x00\x00\x00\x00\x00\x00\x09\x00"))
	if err != nil || got.(*Response).Exception == nil {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestObjectsNestOnlySoDeep(t *testing.T) {
	for depth, want := range map[int]error{maxObjectDepth: nil, maxObjectDepth + 1: ErrTooLarge, 10_000: ErrTooLarge} {
		cmd := new(Remove)
		for range depth {
			cmd = &Remove{ID: cmd}
		}
		if _, err := Decode(unframed(cmd)); !errors.Is(err, want) {
			t.Errorf("at depth %d: %v, want %v", depth, err, want)
		}
	}
}

func TestAGreetingAsksForNoOtherEncodingAndBoundsItsTimes(t *testing.T) {
	frame := unframed(&WireFormat{Version: LatestVersion, Inactivity: 1 << 62, InitialDelay: -time.Second})
	for _, option := range []string{"TightEncoding", "Cache", "StackTrace", "SizePrefix"} {
		if bytes.Contains(frame, []byte(option)) {
			t.Errorf("it names %s", option)
		}
	}
	got, err := Decode(frame)
	if want := (&WireFormat{Version: LatestVersion, Inactivity: 24 * time.Hour}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v; want %+v", got, err, want)
	}
}

func TestMessageIDsAsJavaShowsAndComparesThem(t *testing.T) {
	producer := &ProducerID{Connection: "ID:host-1", Session: 2, Producer: 3}
	for _, test := range []struct {
		id         *MessageID
		shown, key string
	}{
		{nil, "", ""},
		{&MessageID{}, "", ""},
		{&MessageID{Producer: producer, Sequence: 4, BrokerSequence: 9}, "ID:host-1:2:3:4", "ID:host-1:2:3:4"},
		{&MessageID{Text: "own", Producer: producer, Sequence: 4}, "ID:own", "ID:host-1:2:3:4"},
		{&MessageID{Text: "ID:own"}, "ID:own", ""},
	} {
		if test.id.String() != test.shown || test.id.Key() != test.key {
			t.Errorf("%q has the key %q; want %q and %q", test.id, test.id.Key(), test.shown, test.key)
		}
	}
}
