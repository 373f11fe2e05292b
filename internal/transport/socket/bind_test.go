package socket

import "testing"

func TestAddressesToBind(t *testing.T) {
	for given, want := range map[string]string{
		"127.0.0.1:7611": "127.0.0.1:7611", "LocalHost:0": "127.0.0.1:0", ":80": "[::]:80", "[::1]:80": "[::1]:80", "[::ffff:10.0.0.1]:80": "10.0.0.1:80",
		"80": "", "::1": "", "2001:db8::1:80": "", "example.com:80": "", "127.0.0.1:65536": "", "127.0.0.1:": "",
	} {
		if got, ok := ParseBind(given); ok != (want != "") || ok && got.String() != want {
			t.Errorf("%s gave %v, %v; want %q", given, got, ok, want)
		}
	}
}
