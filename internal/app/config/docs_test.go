package config

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mooring/mooring/internal/testkit/golden"
)

const examplePath = "../../../mooring.example.yaml"

func TestEverySettingIsExplained(t *testing.T) {
	settings, variables := Default(), map[string]string{}
	for _, f := range settings.fields() {
		for _, f := range append(entryFields(f), f) {
			if !strings.HasSuffix(f.help, ".") {
				t.Errorf("%s: its help tag is %q, want a sentence", f.key, f.help)
			}
		}
		if other, taken := variables[envName(f.key)]; taken {
			t.Errorf("%s and %s share the variable %s", f.key, other, envName(f.key))
		}
		variables[envName(f.key)] = f.key
	}
}

func TestExampleFileHoldsEverySetting(t *testing.T) {
	var b strings.Builder
	b.WriteString(`# Every setting of Mooring, at its default. Copy what you need to change, and
# name the file with --config. Flags and MOORING_* variables override it.
# docs/settings.md has the rules.
`)
	settings := Default()
	writeExample(t, &b, reflect.ValueOf(&settings).Elem(), "")
	golden.File(t, examplePath, b.String())

	loaded, err := load(t, "--config", examplePath)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := nestBySection(loaded.fields()), nestBySection(settings.fields()); !reflect.DeepEqual(got, want) {
		t.Errorf("the example loads as\n%v\nwant the defaults\n%v", got, want)
	}
}

func writeExample(t *testing.T, b *strings.Builder, section reflect.Value, indent string) {
	for member, value := range section.Fields() {
		f := field{key: member.Tag.Get("mapstructure"), help: member.Tag.Get("help"), value: value}
		if indent == "" {
			b.WriteString("\n")
		}
		fmt.Fprintf(b, "%s# %s\n", indent, f.help)
		if value.Kind() == reflect.Struct {
			fmt.Fprintf(b, "%s%s:\n", indent, f.key)
			writeExample(t, b, value, indent+"  ")
			continue
		}
		for i, e := range entryFields(f) {
			dash := map[bool]string{true: "-", false: " "}[i == 0]
			fmt.Fprintf(b, "%s#   %s %s: %s  # %s\n", indent, dash, e.key, flow(t, e.shown()), e.help)
		}
		fmt.Fprintf(b, "%s%s: %s\n", indent, f.key, flow(t, f.shown()))
	}
}

func TestSettingsPageListsEverySetting(t *testing.T) {
	var b strings.Builder
	settings := Default()
	root := reflect.ValueOf(&settings).Elem()
	help := map[string]string{"": "Settings that are in no section."}
	for member := range root.Fields() {
		help[member.Tag.Get("mapstructure")] = member.Tag.Get("help")
	}
	last := "none"
	for _, f := range settings.fields() {
		section, _, nested := strings.Cut(f.key, ".")
		if !nested {
			section = ""
		}
		if section != last {
			fmt.Fprintf(&b, "\n## %s\n\n%s\n\n| Key | Default | Meaning |\n|---|---|---|\n", cmp.Or(section, "Top level"), help[section])
			last = section
		}
		value := ""
		if text := flow(t, f.shown()); text != `""` && text != "[]" {
			value = "`" + text + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", f.key, value, golden.Cell(f.help))
		for _, e := range entryFields(f) {
			fmt.Fprintf(&b, "| `%s[].%s` | | %s |\n", f.key, e.key, golden.Cell(e.help))
		}
	}
	golden.Tail(t, "../../../docs/settings.md", b.String())
}

// entryFields returns the fields of an entry, if f is a list of structs.
func entryFields(f field) []field {
	if list := f.value.Type(); list.Kind() == reflect.Slice && list.Elem().Kind() == reflect.Struct {
		return fieldsOf(reflect.New(list.Elem()).Elem(), "")
	}
	return nil
}

// flow returns a value as one line of YAML.
func flow(t *testing.T, value any) string {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		t.Fatal(err)
	}
	node.Style |= yaml.FlowStyle
	line, err := yaml.Marshal(&node)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(line))
}
