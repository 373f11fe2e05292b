package config

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// Whatever is accepted, --check prints a file that means the same.
func FuzzSettingsFile(f *testing.F) {
	f.Add("host: 0.0.0.0\nadvertise: a.example\nbalancers: a, b:1\nlogin: {heartbeat: 1m, rate: 010}\ngateway:\n  max-body: 2 MiB\n  tls: off\n")
	f.Add("devices:\n  - {protocol: jt808, listen: '127.0.0.1:1', allow: [013900000001, '*'], zone: -03:00, networks: [10.0.0.0/8]}\n")
	f.Add("\ufeffqueues:\r\n  redelivery: [1s, 2s]\r\n  declare: [&a {name: 'durable:a:b', topic: 'topic:t', selector: x > 1}, *a]\r\n")
	f.Add(`{"http": {"listen": 80}, "stomp": {"listen": "[::1]:1"}, "terminal": {"jitter": 0.5}}`)
	path, defaults := filepath.Join(f.TempDir(), "settings.yaml"), Default()
	keys := keysOf(defaults.fields())
	f.Fuzz(func(t *testing.T, content string) {
		read := func(content []byte) (Settings, error) {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
			return load(t, "--config", path)
		}
		first, err := read([]byte(content))
		if err != nil || first.Validate(All) != nil || first.ValidateClient() != nil {
			return
		}
		shown, err := yaml.Marshal(first.Shown(keys...))
		if err != nil {
			t.Fatal(err)
		}
		if second, err := read(shown); err != nil || !reflect.DeepEqual(first.Shown(keys...), second.Shown(keys...)) {
			t.Errorf("what --check prints does not read back: %v\n%s", err, shown)
		}
	})
}

func decodeValue(f field, given any) error {
	v := viper.New()
	v.Set(f.key, given)
	return decode(v, f)
}

// One parser serves flags, variables and files. Most mutations of a file fail as YAML, so this test skips the file.
func FuzzSettingValue(f *testing.F) {
	for i, seed := range []string{"16s", "1 GiB", "yes", "-0.5", "a, b", "[1s, 2s]", "[{name: 'queue:q', tries: 03}]"} {
		f.Add(uint8(11*i), seed)
	}
	f.Fuzz(func(t *testing.T, which uint8, given string) {
		first, second := Default(), Default()
		fields := first.fields()
		i := int(which) % len(fields)
		one, other := fields[i], second.fields()[i]
		if decodeValue(one, given) != nil {
			return
		}
		if err := decodeValue(other, plainValue(one.value)); err != nil || !reflect.DeepEqual(plainValue(one.value), plainValue(other.value)) {
			t.Errorf("%s: %v reads back as %v: %v", one.key, plainValue(one.value), plainValue(other.value), err)
		}
	})
}
