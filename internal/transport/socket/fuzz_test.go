package socket

import (
	"bytes"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"example.com", " 192.0.2.1:7400", "::1", "[fe80::1%eth0]:1", "fe80::1%eth0", "[::1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		address, err := WithPort(given, 7400)
		if err != nil {
			return
		}
		host, port, err := Split(address)
		if again, _ := WithPort(address, 1); err != nil || again != address {
			t.Fatalf("%q reads back as %q: %v", address, again, err)
		}
		if sameHost, samePort, err := Split(Join(host, port)); sameHost != host || samePort != port {
			t.Errorf("the parts of %q do not join again: %v", address, err)
		}
	})
}

func FuzzDatagramsOnAStream(f *testing.F) {
	f.Add([]byte("\x00\x02hi\x00\x00\xff\xff"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var again bytes.Buffer
		for in := bytes.NewReader(sent); ; {
			b, err := ReadDatagram(in)
			if err != nil {
				return
			}
			if err := WriteDatagram(&again, b); err != nil || len(b) > BufferSize || !bytes.HasPrefix(sent, again.Bytes()) {
				t.Fatalf("it read %x, which was not sent: %v", b, err)
			}
		}
	})
}
