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
		for protocol, model := range models {
			terminal, _ := model.terminal(model.firstID)
			frame, _, _ := model.protocol.Split(terminal.Hello())
			copy(frame.Header, []byte{byte(kind >> 8), byte(kind)}) // both protocols' headers start with the type
			frame.Body = body[:min(len(body), 200)]
			answer, _, _ := terminal.Take(frame, device.Position{})
			if answer == nil {
				continue
			}
			if _, n, err := model.protocol.Split(answer); n != len(answer) || err != nil {
				t.Errorf("%s answers %x, of which %d bytes are a frame: %v", protocol, answer, n, err)
			}
		}
	})
}
