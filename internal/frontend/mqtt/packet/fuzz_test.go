package packet

import (
	"bytes"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	v311 "github.com/eclipse/paho.mqtt.golang/packets"
)

// Any stream gives the same packets, and the same error, however it is cut.
func FuzzParser(f *testing.F) {
	for _, c := range malformedCases {
		f.Add(slices.Concat(publishWith(""), c.encoded, framed(0xc0, "")), uint8(2), uint8(1))
	}
	f.Fuzz(func(t *testing.T, stream []byte, pieceSize, atOnce uint8) {
		const maxSize = 300
		want := readPieces(maxSize, everyPacket, stream)
		got := readPieces(maxSize, int(atOnce), slices.Collect(slices.Chunk(stream, int(pieceSize)+1))...)
		if !slices.Equal(got, want) {
			t.Errorf("in pieces it gives %q, and whole %q", got, want)
		}
	})
}

// A packet is refused with a failure's code and a text that can be sent, or else Paho agrees on what it says.
// Paho checks far less than the specifications ask, so its accepting a packet proves nothing.
func FuzzPacketsAgreeWithPaho(f *testing.F) {
	for _, c := range malformedCases {
		f.Add(c.encoded, c.version == V5)
	}
	for _, encoded := range unusualPackets {
		f.Add(encoded, true)
	}
	f.Add(connectPacket(V311, 0xee, str("id")+str("will")+str("gone")+str("user")+str("secret")), false)
	f.Add(framed(0x3b, str("a/b")+"\x00\x07payload"), false)
	f.Add(framed(0x82, "\x00\x07"+str("a/#")+"\x02"+str("+")+"\x00"), false)
	f.Fuzz(func(t *testing.T, encoded []byte, isV5 bool) {
		version := V311
		if isV5 {
			version = V5
		}
		ours, err := decode(encoded, version)
		if err != nil {
			if !err.Reason.IsFailure() || !IsString([]byte(err.Text)) {
				t.Errorf("it is refused with the code 0x%02x and the text %q", err.Reason, err.Text)
			}
			return
		}
		if connect, isConnect := ours.(*packets.Connect); isConnect {
			version = Version(connect.ProtocolVersion)
		}
		switch {
		case ours == nil:
		case version == V5:
			compareWithPaho5(t, encoded, ours)
		default:
			compareWithPaho311(t, encoded, ours)
		}
	})
}

func compareWithPaho5(t *testing.T, encoded []byte, ours packets.Packet) {
	theirs, err := packets.ReadPacket(bytes.NewReader(encoded))
	if err != nil {
		return
	}
	if connect, isConnect := theirs.Content.(*packets.Connect); isConnect { // See pahoConnect.
		connect.UsernameFlag = connect.Username != ""
		connect.PasswordFlag = len(connect.Password) > 0
	}
	if got, want := describe(ours), describe(theirs.Content); got != want {
		t.Errorf("it is parsed as\n%s, and by Paho as\n%s", got, want)
	}
}

// compareWithPaho311 compares what Paho writes for both readings, because its codec for 3.1.1 has other types.
func compareWithPaho311(t *testing.T, encoded []byte, ours packets.Packet) {
	theirs, err := v311.ReadPacket(bytes.NewReader(encoded))
	if err != nil {
		return
	}
	if connect, isConnect := theirs.(*v311.ConnectPacket); isConnect { // See pahoConnect.
		connect.UsernameFlag = connect.Username != ""
		connect.PasswordFlag = len(connect.Password) > 0
	}
	var want bytes.Buffer
	if theirs.Write(&want) == nil && !bytes.Equal(encodeWithPaho(ours, V311), want.Bytes()) {
		t.Errorf("it is parsed as\n%s, and by Paho as\n%v", describe(ours), theirs)
	}
}
