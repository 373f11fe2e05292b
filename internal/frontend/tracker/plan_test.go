package tracker

import "testing"

func TestZerosInFrontDoNotCountInAllow(t *testing.T) {
	const short, long, stranger = "013900000201", "00000000013900000201", "113900000201"
	for entry, want := range map[string][3]bool{
		short:         {true, true, false},
		long:          {true, true, false},
		"139000002*":  {true, true, false},
		"0139000002*": {true, true, false},
		"00000139*01": {true, true, false},
		"0*":          {true, true, false},
		"00*":         {false, true, false},
		"*201":        {true, true, true},
	} {
		p, err := Listener{Protocol: "jt808", Listen: ":0", Allow: []string{entry}}.compile(Protocols(DefaultKV(), nil))
		if err != nil {
			t.Fatal(err)
		}
		if got := [3]bool{p.allowsID(short), p.allowsID(long), p.allowsID(stranger)}; got != want {
			t.Errorf("%s allows %v, want %v", entry, got, want)
		}
	}
}
