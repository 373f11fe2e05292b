package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/mooring/mooring/internal/broker/queue"
)

func load(t *testing.T, args ...string) (Settings, error) {
	t.Helper()
	flags, defaults := pflag.NewFlagSet("", pflag.ContinueOnError), Default()
	AddFlags(flags, keysOf(defaults.fields())...)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(flags)
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "settings.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// savedForms returns the text as various editors save it.
func savedForms(t *testing.T, content string) map[string]string {
	crlf := strings.ReplaceAll(content, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{"plain": content, "CRLF": crlf, "BOM": "\ufeff" + content, "UTF-16": utf16}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Setenv("MOORING_CONFIG", file(t, "login: {port: 1, second-port: 1, rate: 1}"))
	t.Setenv("MOORING_LOGIN_PORT", "2")
	t.Setenv("MOORING_LOGIN_SECOND_PORT", "2")
	s, err := load(t, "--login.port", "3")
	want := Default().Login
	want.Port, want.SecondPort, want.Rate = 3, 2, 1
	if err != nil || s.Login != want {
		t.Fatalf("got %+v, %v; want %+v", s.Login, err, want)
	}
}

// other returns text for a value of v's type that differs from v.
func other(v reflect.Value) string {
	switch {
	case v.Type() == durationType:
		return (time.Duration(v.Int()) + time.Second).String()
	case v.Kind() == reflect.Slice:
		return "[" + other(reflect.New(v.Type().Elem()).Elem()) + "]"
	case v.Kind() == reflect.Struct:
		first := fieldsOf(v, "")[0]
		return "{" + first.key + ": " + other(first.value) + "}"
	case v.Kind() == reflect.Bool:
		return fmt.Sprint(!v.Bool())
	case v.Kind() == reflect.String:
		return "Other"
	}
	return "77"
}

func TestEveryKeyCanBeSetAloneInEveryWay(t *testing.T) {
	defaults := Default()
	for i, f := range defaults.fields() {
		value := other(f.value)
		ways := map[string]func(*testing.T) []string{
			"flag":     func(*testing.T) []string { return []string{"--" + f.key + "=" + value} },
			"variable": func(t *testing.T) []string { t.Setenv(envName(f.key), value); return nil },
			"file": func(t *testing.T) []string {
				return []string{"--config", file(t, "{"+strings.ReplaceAll(f.key, ".", ": {")+": "+value+strings.Repeat("}", 1+strings.Count(f.key, ".")))}
			},
		}
		for way, set := range ways {
			t.Run(f.key+" by "+way, func(t *testing.T) {
				got, err := load(t, set(t)...)
				if err != nil {
					t.Fatal(err)
				}
				for j, g := range got.fields() {
					if changed := !reflect.DeepEqual(g.value.Interface(), defaults.fields()[j].value.Interface()); changed != (i == j) {
						t.Errorf("%s is %v", g.key, g.value)
					}
				}
			})
		}
	}
}

func TestFileIsReadHoweverSavedAndNamesKeepTheirCase(t *testing.T) {
	const content = `Advertise: " Mooring.example "
balancers: a, b:1
queues:
  MAX-BYTES: 2 GiB
  redelivery: [1s, 1m]
  declare:
    - Name: queue:Rechnungen-Ü
      drop-oldest: yes
log:
`
	want := Default()
	want.Advertise, want.Balancers = "Mooring.example", []string{"a", "b:1"}
	want.Queues.MaxBytes, want.Queues.Redelivery = 2<<30, []time.Duration{time.Second, time.Minute}
	want.Queues.Declare = []queue.Declared{{Name: "queue:Rechnungen-Ü", DropOldest: true}}
	for form, saved := range savedForms(t, content) {
		if got, err := load(t, "--config", file(t, saved)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestNoSettingIsAMap(t *testing.T) { // viper would lower the case of its keys
	defaults := Default()
	for _, f := range defaults.fields() {
		for _, f := range append(entryFields(f), f) {
			if f.value.Kind() == reflect.Map {
				t.Errorf("%s is a map; make it a list of entries", f.key)
			}
		}
	}
}

func TestMistakesInTOMLGetItsOwnRemedy(t *testing.T) {
	for content, want := range map[string]string{
		"host: 127.0.0.1":         "write `key = value` lines",
		"[login]\nrate =\u00a025": "line 2 has a no-break space",
	} {
		path := filepath.Join(t.TempDir(), "mooring.toml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := load(t, "--config", path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", content, err, want)
		}
	}
}

func TestMistakesNameKeyAndRemedy(t *testing.T) {
	for content, want := range map[string]string{
		"login: {haertbeat: 5s}":                  "login.haertbeat: no such setting; did you mean login.heartbeat?",
		"logn: {port: 1}":                         "logn.port: no such setting; did you mean login.port?",
		"stun-rate: 1":                            "stun-rate: no such setting; did you mean login.stun-rate?",
		"alt_host: 10.0.0.1":                      "alt_host: no such setting; did you mean alt-host?",
		"colour:":                                 "colour: no such setting; mooring.example.yaml lists them all",
		"login: 5":                                "login: is a section; set a key in it, such as login.port",
		"login: {heartbeat: 16}":                  "login.heartbeat: 16 has no unit; write 16s",
		"login: {heartbeat: soon}":                `login.heartbeat: "soon" is not a duration; write one such as`,
		"login: {heartbeat: 10ms}":                "login.heartbeat is 10ms: give a time from",
		"login: {port: 1.5}":                      `login.port: "1.5" is not a whole number`,
		"login: {port: {a: 1}}":                   "login.port: takes one value",
		"queues: {max-bytes: 9999999999TiB}":      "queues.max-bytes: 9999999999TiB is out of range",
		"queues: {redelivery: [1s, 5]}":           "queues.redelivery[1]: 5 has no unit",
		"queues: {declare: [{namr: a}]}":          "queues.declare[0].namr: no such setting; did you mean name?",
		"queues: {declare: {name: a}}":            "queues.declare: takes a list; start each entry with a dash",
		"queues: {declare: [a]}":                  `queues.declare[0]: "a" is not an entry; write {name: ...`,
		"gateway: {tls: maybe}":                   `gateway.tls: "maybe" is not a truth value; write true or false`,
		"data: d\nhost:\u00a0::1\nkey: k":         "line 2 has a no-break space",
		"login:\n\u00a0\u00a0port: 1":             "line 2 has a no-break space",
		"login:\n\tport: 1":                       "line 2",
		"host: a\nhost: b":                        `mapping key "host" already defined at line 1`,
		"host: 0.0.0.0":                           "advertise: is empty, but host 0.0.0.0 binds every address; give the name",
		"host: '::'":                              "advertise: is empty",
		"host: example.com":                       `host: "example.com" is not an IP address`,
		"advertise: example.com:7400":             "without a port",
		"advertise: 0.0.0.0":                      "advertise: terminals cannot be sent to",
		"alt-host: 127.0.0.1":                     "alt-host: \"127.0.0.1\" is not a second address",
		"alt-advertise: 192.0.2.2":                "alt-advertise: is the public address of alt-host, which is empty",
		"{alt-host: 127.0.0.2, alt-advertise: a}": `alt-advertise: "a" is not`,
		"balancers: ['http://a']":                 "balancers: ",
		"gateways: ['a:0']":                       "gateways: ",
		"http: {listen: 'example.com:80'}":        "http.listen: \"example.com:80\" is not an address to bind; write IP:PORT",
		"log: {level: loud}":                      `log.level: "loud" is not a level; use debug`,
		"log: {format: xml}":                      `log.format: "xml" is not a format; use text or json`,
		"terminal: {heartbeat: 1ms}":              "terminal.heartbeat is 1ms",
		"host: 127.0.0.1\n---\nhost: 0.0.0.0":     "holds a second document",
	} {
		s, err := load(t, "--config", file(t, content))
		if err == nil {
			err = s.Validate(All)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}

func TestAllMistakesAreReportedWithTheirSource(t *testing.T) {
	t.Setenv("MOORING_LOGIN_EXPIRY", "5")
	path := file(t, "login: {rate: x}")
	_, err := load(t, "--config", path, "--login.port", "x")
	for _, want := range []string{"(from --login.port)", "(from MOORING_LOGIN_EXPIRY)", "(from " + path + ")"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEveryMistakeInAListOfEntriesIsReported(t *testing.T) {
	_, err := load(t, "--queues.declare", "[{namr: a, tries: x}, b, {Drop-Oldest: maybe}]")
	for _, want := range []string{
		"queues.declare[0].namr: no such setting; did you mean name?",
		`queues.declare[0].tries: "x" is not a whole number`,
		`queues.declare[1]: "b" is not an entry`,
		`queues.declare[2].drop-oldest: "maybe" is not a truth value`,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAListReplacesItsDefault(t *testing.T) {
	for list, want := range map[string][]time.Duration{"": {}, "[]": {}, "7s": {7 * time.Second}, "[null, 7s]": {0, 7 * time.Second}} {
		if s, err := load(t, "--queues.redelivery="+list); err != nil || !slices.Equal(s.Queues.Redelivery, want) {
			t.Errorf("%q gave %v, %v; want %v", list, s.Queues.Redelivery, err, want)
		}
	}
}

func TestUnknownVariables(t *testing.T) {
	for entry, want := range map[string]string{
		"MOORING_LOGIN_HARTBEAT=1s":            "did you mean MOORING_LOGIN_HEARTBEAT?",
		"MOORING_ADVERTIZE=a":                  "did you mean MOORING_ADVERTISE?",
		"MOORING_QUEUES_COLOUR=red":            "MOORING_QUEUES_COLOUR: no such setting; unset it",
		"MOORING_CASES=/x":                     "",
		"MOORING_IMAGE=x":                      "",
		"MOORING_PORT=7400":                    "",
		"MOORING_GATEWAY_SERVICE_HOST=1.2.3.4": "",
		"MOORING_GATEWAY_PORT_7402_TCP=x":      "",
	} {
		t.Run(entry, func(t *testing.T) {
			name, value, _ := strings.Cut(entry, "=")
			t.Setenv(name, value)
			if _, err := load(t); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestListFlagTakesCommasAndRepeats(t *testing.T) {
	s, err := load(t, "--balancers", "[::1]:1,a", "--balancers", "b:2")
	got, addressErr := s.BalancerAddresses()
	if want := []string{"[::1]:1", "a:7400", "b:2"}; errors.Join(err, addressErr) != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, %v; want %v", got, err, addressErr, want)
	}
}

func TestNoItemOfAListIsLost(t *testing.T) {
	for flags, want := range map[string]string{
		"[2001:db8::1]:7500":          "[2001:db8::1]:7500",
		"[2001:db8::1],[2001:db8::2]": "[2001:db8::1]:7400 [2001:db8::2]:7400",
		"[2001:db8::1],a":             "[2001:db8::1]:7400 a:7400",
		"[a,b] [c] d":                 "a:7400 b:7400 c:7400 d:7400",
	} {
		s, err := load(t, strings.Fields(strings.ReplaceAll(" "+flags, " ", " --balancers="))...)
		got, addressErr := s.BalancerAddresses()
		if errors.Join(err, addressErr) != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gave %v, %v, %v", flags, got, err, addressErr)
		}
	}
	if s, err := load(t, "--devices", "[{protocol: kv}]", "--devices", "[{protocol: gt06}]"); err != nil || len(s.Devices) != 2 {
		t.Errorf("two uses of --devices gave %+v, %v", s.Devices, err)
	}
	if s, err := load(t, "--devices", "[{protocol: kv}], {protocol: gt06}"); err == nil {
		t.Errorf("an entry after the list gave %+v", s.Devices)
	}
}

func TestTextThatLooksLikeANumberOrADateStaysAsWritten(t *testing.T) {
	for text := range strings.FieldsSeq("010 +7 0139e0000001 1.10 0x1F 1_0 12345678901234567890123 2026-01-02 True .inf") {
		s, err := load(t, "--config", file(t, "cluster: {password: "+text+"}"), "--devices", "[{allow: ["+text+"]}]")
		if err != nil || s.Cluster.Password != text || s.Devices[0].Allow[0] != text {
			t.Errorf("%s became %q and %+v, %v", text, s.Cluster.Password, s.Devices, err)
		}
	}
	for million := range strings.FieldsSeq("1000000 1_000_000 1e+06 1000000.0") {
		if s, err := load(t, "--config", file(t, "login: {rate: "+million+"}")); err != nil || s.Login.Rate != 1e6 {
			t.Errorf("%s became %d, %v", million, s.Login.Rate, err)
		}
	}
}

func TestBalancerAloneNeedsNoAdvertisedAddress(t *testing.T) {
	s := Default()
	s.Host = "0.0.0.0"
	if err := s.Validate(Balancer); err != nil {
		t.Error(err)
	}
	for _, tier := range []Tiers{Login, Gateway} {
		if s.Validate(tier) == nil {
			t.Errorf("tier %d takes a wildcard with nothing to advertise", tier)
		}
	}
}

func TestHTTPAddress(t *testing.T) {
	for _, c := range []struct {
		listen string
		tiers  Tiers
		want   string
	}{
		{"", All, "127.0.0.1:7480"}, {"", Gateway, "127.0.0.1:7480"}, {"", Balancer, "127.0.0.1:7481"}, {"", Login, "127.0.0.1:7482"},
		{"0", Login, "127.0.0.1:0"}, {":80", All, "[::]:80"}, {"[::1]:80", All, "[::1]:80"}, {"localhost:80", All, "127.0.0.1:80"},
	} {
		s := Default()
		s.HTTP.Listen = c.listen
		if got, err := s.HTTPAddress(c.tiers); err != nil || got.String() != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
