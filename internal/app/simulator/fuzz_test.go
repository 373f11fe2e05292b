package simulator

import (
	"testing"

	"github.com/mooring/mooring/pkg/device"
)

// Whatever a platform says, a vehicle answers with a whole frame or with none.
func FuzzPlatformFrame(f *testing.F) {
	for _, kind := range []uint16{0x8100, 0x8001, 0x8201, 0x8000, 0x0100} {
		f.Add(kind, []byte("\x00\x01\x00\x01\x00WHERE#"))
	}
	f.Fuzz(func(t *testing.T, kind uint16, body []byte) {
		for _, protocol := range []string{"jt808", "gt06"} {
			terminal, _ := NewTerminal(protocol, device.TCP, models[protocol].firstID)
			frame, _, _ := terminal.Split(terminal.Hello())
			copy(frame.Header, []byte{byte(kind >> 8), byte(kind)}) // both protocols' headers start with the type
			frame.Body = body[:min(len(body), 200)]
			answer, _, _ := terminal.Take(frame, device.Position{})
			if answer == nil {
				continue
			}
			if _, n, err := terminal.Split(answer); n != len(answer) || err != nil {
				t.Errorf("%s answers %x, of which %d bytes are a frame: %v", protocol, answer, n, err)
			}
		}
	})
}

// Whatever bytes a platform sends, no tracker takes more of them than there are.
func FuzzPlatformStream(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x00\x00\x00\x00\x0f\x0c\x01\x05\x00\x00\x00\x07getinfo\x01\x00\x00\x43\x12"))
	f.Add([]byte("*HQ,9100000001,HTBT#*HQ,9100000001,S20,030405,1,1#"))
	f.Add([]byte("+SACK:GTHBD,020102,0001$AT+GTRTO=,1,,,,,,0001$"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		for protocol, model := range models {
			if model.terminal == nil {
				continue
			}
			terminal, _ := model.terminal(model.firstID, device.TCP)
			for rest := stream; len(rest) > 0; {
				frame, n, err := terminal.Split(rest)
				if n > len(rest) {
					t.Fatalf("%s takes %d bytes of %x", protocol, n, rest)
				}
				if n > 0 && err == nil {
					_, _, _ = terminal.Take(frame, device.Position{})
				}
				rest = rest[max(n, 1):]
			}
		}
	})
}
