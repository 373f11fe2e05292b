package packet

import (
	"reflect"
	"slices"
	"testing"
)

// Whatever CONNECT or SUBSCRIBE the server accepts, the client side encodes with the same meaning.
// The client side reads the codes of any SUBACK or CONNACK without a panic.
func FuzzClientSide(f *testing.F) {
	will := &Publish{Topic: []byte("state"), Payload: []byte("offline"), QoS: 2, Retain: true}
	filters := []Filter{{Text: "a/#", QoS: 1, NoLocal: true, RetainAsPublished: true, RetainHandling: 2}, {Text: "b"}}
	for _, version := range []Version{V311, V5} {
		connect := Connect{Version: version, CleanStart: true, KeepAlive: 60, ClientID: "id", Will: will, UserName: "any", Password: []byte("token")}
		f.Add(connect.Append(nil))
	}
	f.Add(Subscribe{PacketID: 7, Properties: Properties(nil).AddNumber(SubscriptionIdentifier, 300), Filters: filters}.Append(nil, V5))
	f.Add(Suback{Type: TypeSuback, PacketID: 7, Properties: Properties(nil).Add(ReasonString, "no"), Reasons: []Reason{1, NotAuthorized}}.Append(nil, V5))
	f.Add(AppendConnack(nil, V5, true, NotAuthorized, nil))

	first := func(encoded []byte) Packet {
		parser := Parser{MaxSize: len(encoded)}
		parser.Feed(encoded)
		p, _, _ := parser.Next()
		return p
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		switch p := first(encoded); p.Type {
		case TypeConnect:
			given, err := ParseConnect(p)
			if err != nil || given.UserName == "" || len(given.Password) == 0 { // The encoder leaves the empty ones out.
				return
			}
			if again := given.Append(nil); !slices.Equal(first(again).Body, p.Body) {
				t.Errorf("%x is encoded as %x", encoded, again)
			}
		case TypeSubscribe:
			given, err := ParseSubscribe(p, V5)
			again, _ := ParseSubscribe(first(given.Append(nil, V5)), V5)
			if err == nil && !reflect.DeepEqual(again, given) {
				t.Errorf("%+v becomes %+v", given, again)
			}
		case TypeSuback:
			given, err := ParseSuback(p, V5)
			again, _ := ParseSuback(first(given.Append(nil, V5)), V5)
			if err == nil && !reflect.DeepEqual(again, given) {
				t.Errorf("%+v becomes %+v", given, again)
			}
		case TypeConnack:
			if code, err := ParseConnackCode(p); err == nil && code != p.Body[1] {
				t.Errorf("%x has the code 0x%02x", encoded, code)
			}
		}
	})
}
