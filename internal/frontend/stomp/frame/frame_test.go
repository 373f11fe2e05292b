package frame

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mooring/mooring/internal/testkit/seeded"
)

// parse feeds the pieces in turn, and describes each frame and the error.
func parse(v Version, pieces ...string) (frames []string, err error) {
	p := Parser{Version: v, MaxHead: 8 << 10, MaxBody: 16}
	for _, piece := range pieces {
		p.Feed([]byte(piece))
		for {
			f, err := p.Next()
			if err != nil {
				return frames, err
			} else if f == nil {
				break
			}
			frames = append(frames, fmt.Sprintf("%s %q %q", f.Command, f.Headers, f.Body))
		}
	}
	return frames, nil
}

var cases = []struct {
	version     Version
	input, want string
}{
	{V12, "SEND\na:b\n\nhi\x00", `SEND [{"a" "b"}] "hi"`},
	{V12, "\n\r\nSEND\r\na:b\r\n\r\n\r\n\x00\n\nACK\n\n\x00\r\n", `SEND [{"a" "b"}] "\r\n"ACK [] ""`},
	{V12, "SEND\na\\c\\\\: \\n\\r: \nb:\n\n\x00", `SEND [{"a:\\" " \n\r: "} {"b" ""}] ""`},
	{V12, "SEND\ncontent-length:3\ncontent-length:9\n\n\x00\xff\x00\x00", `"\x00\xff\x00"`},
	{V12, "SEND\n\n0123456789abcdef\x00", `"0123456789abcdef"`},
	{V11, "SEND\na:b\r\n\n\x00", `SEND [{"a" "b\r"}] ""`},
	{V11, "SEND\r\na:b\r\n\r\n\x00", `SEND [{"a" "b"}] ""`},
	{Unagreed, "CONNECT\npasscode:a\\t:b\n\n\x00", `{"passcode" "a\\t:b"}`},
	{Unagreed, "STOMP\nclient-id:ID\\ca\n\n\x00", `{"client-id" "ID:a"}`},

	{V12, "SEND\na:\\t\n\n\x00", "header 1 has an escape"},
	{V12, "SEND\na:b\\\n\n\x00", "header 1 has an escape"},
	{V11, "SEND\na:\\r\n\n\x00", "STOMP 1.1 does not define"},
	{V12, "SEND\na:b\nhello\n\n\x00", "header 2 is not NAME:VALUE"},
	{V12, "SEND\n:b\n\n\x00", "header 1 is not NAME:VALUE"},
	{V12, "SEND\na:\xff\n\n\x00", "must be UTF-8"},
	{V12, "SEND\na:b\n\x00", "a NUL comes before the blank line"},
	{V12, "SEND\ncontent-length:-1\n\n\x00", "not a number"},
	{V12, "SEND\ncontent-length:1\n\né\x00", "count bytes"},
	{V12, "SEND\ncontent-length:17\n\n", "over 16 bytes"},
	{V12, "SEND\ncontent-length:99999999999999999999999\n\n", "over 16 bytes"},
	{V12, "SEND\n\n0123456789abcdefg", "over 16 bytes"},
	{V12, "SEND\n" + strings.Repeat("a:\n", MaxHeaders+1), "over 1000 headers"},
	{V12, "SEND\na:" + strings.Repeat("b", 8<<10), "take over 8192 bytes"},
}

func TestInputCutAtEveryByte(t *testing.T) {
	for _, c := range cases {
		cuts := [][]string{bytewise(c.input)}
		for i := 0; i < len(c.input); i += 1 + len(c.input)/500 {
			cuts = append(cuts, []string{c.input[:i], c.input[i:]})
		}
		for _, pieces := range cuts {
			frames, err := parse(c.version, pieces...)
			got := strings.Join(frames, "")
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Fatalf("%.60q in %d pieces, the first of %d bytes: got %s, want %s", c.input, len(pieces), len(pieces[0]), got, c.want)
			}
		}
	}
}

func bytewise(s string) (pieces []string) {
	for i := range len(s) {
		pieces = append(pieces, s[i:i+1])
	}
	return pieces
}

func TestAnyHeaderAndBodyComeBack(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		v := rapid.SampledFrom([]Version{V11, V12}).Draw(t, "version")
		text := rapid.StringOfN(rapid.RuneFrom([]rune("\\\n\r: cnré")), 1, 8, -1)
		body := rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "body")
		sent := (&Frame{Command: "SEND", Body: body}).Add("content-length", strconv.Itoa(len(body))).Add(text.Draw(t, "name"), text.Draw(t, "value"))
		p := Parser{Version: v, MaxHead: 100, MaxBody: 40}
		p.Feed(sent.Append(nil, v))
		if got, err := p.Next(); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %q, %v; want %q", got, err, sent)
		}
	})
}

// FuzzParser checks that how the input is cut changes neither the frames nor whether it is refused.
func FuzzParser(f *testing.F) {
	for _, c := range cases {
		f.Add(c.input[:min(len(c.input), 100)])
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, v := range []Version{Unagreed, V11, V12} {
			whole, wholeErr := parse(v, input)
			cut, cutErr := parse(v, bytewise(input)...)
			if !slices.Equal(whole, cut) || (wholeErr == nil) != (cutErr == nil) {
				t.Fatalf("version %q: whole %s, %v; cut %s, %v", v, whole, wholeErr, cut, cutErr)
			}
		}
	})
}
