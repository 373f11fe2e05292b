package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/mooring/mooring/internal/common/text"
)

const (
	fileFlag    = "config"
	maxFileSize = 1 << 20
)

// kubernetesVariable matches the variables that Kubernetes sets for any service whose name starts with mooring.
var kubernetesVariable = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_\w+)=|_PORT=(tcp|udp)://`)

func (s *Settings) fields() []field { return fieldsOf(reflect.ValueOf(s).Elem(), "") }

// fieldsIn returns the fields that are among the given keys, or lie in one of the given sections.
func (s Settings) fieldsIn(sections []string) []field {
	return slices.DeleteFunc(s.fields(), func(f field) bool {
		return !slices.ContainsFunc(sections, func(section string) bool { return inSection(f.key, section) })
	})
}

// AddFlags adds --config, and a flag for each setting in the given keys and sections.
func AddFlags(flags *pflag.FlagSet, sections ...string) {
	if flags.Lookup(fileFlag) == nil {
		flags.String(fileFlag, "", "Read settings from this YAML `file`.")
	}
	for _, f := range Default().fieldsIn(sections) {
		if flags.Lookup(f.key) != nil {
			continue
		}
		flag := flags.VarPF(&flagText{kind: f.kind()}, f.key, "", f.help)
		if !f.value.IsZero() {
			flag.DefValue = strings.Trim(fmt.Sprint(f.shown()), "[]")
		}
		switch f.kind() {
		case "list":
			flag.DefValue = strings.ReplaceAll(flag.DefValue, " ", ",")
		case "bool":
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText holds a flag's value as the user typed it, so that one parser serves flags, variables and files.
type flagText struct {
	kind  string
	texts []string // one for each time that the flag was given
}

func (f *flagText) String() string { return strings.Join(f.texts, ",") }
func (f *flagText) Type() string   { return f.kind }

func (f *flagText) Set(s string) error {
	f.texts = append(f.texts, s)
	return nil
}

// given returns all the values of a list flag, and the last value of any other flag.
func (f *flagText) given() any {
	if f.kind == "list" {
		return f.texts
	}
	return f.texts[len(f.texts)-1]
}

// Load returns the settings. Each comes from the first of these that has it: its flag, its environment variable,
// the file named by --config, and its default. The error reports all mistakes at once, each setting with its source.
func Load(flags *pflag.FlagSet) (Settings, error) {
	settings := Default()
	fields := settings.fields()
	keys := keysOf(fields)

	v := viper.New()
	path := File(flags)
	if path != "" {
		if err := readFile(v, path); err != nil {
			return settings, err
		}
	}
	errs := append(unknownKeys(v, keys, path), unknownVariables(keys)...)
	for _, f := range fields {
		source := path
		variable := envName(f.key)
		v.MustBindEnv(f.key, variable)
		if os.Getenv(variable) != "" {
			source = variable
		}
		if flag := flags.Lookup(f.key); flag != nil && flag.Changed {
			if typed, ok := flag.Value.(*flagText); ok { // a command's own flag may share a key's name
				source = "--" + f.key
				v.Set(f.key, typed.given())
			}
		}
		if err := decode(v, f); err != nil {
			errs = append(errs, fmt.Errorf("%w (from %s)", err, source))
		}
	}
	return settings, errors.Join(errs...)
}

// File returns the path of the settings file, or "" if there is none.
func File(flags *pflag.FlagSet) string {
	path, _ := flags.GetString(fileFlag)
	return cmp.Or(path, os.Getenv(envName(fileFlag)))
}

// noBreakSpace finds a no-break space in or around a key. There it looks like a plain space, but changes the meaning.
var noBreakSpace = regexp.MustCompile(`(?m)^[ \t\w.-]*[:=]?\x{a0}`)

func readFile(v *viper.Viper, path string) error {
	content, err := text.ReadFile(path, maxFileSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("config: there is no file %s; correct the path, or start from a copy of mooring.example.yaml", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("config: %w; let this user read it, which under the systemd unit means "+
			"giving it to the group mooring-secrets with mode 640", err)
	case err != nil:
		return fmt.Errorf("config: %w", err)
	}
	if at := noBreakSpace.FindStringIndex(content); at != nil {
		line := 1 + strings.Count(content[:at[0]], "\n")
		return fmt.Errorf("config: %s: line %d has a no-break space, as pasted text often does; type a plain one", path, line)
	}
	form := "`key: value` lines, indented with spaces, as in mooring.example.yaml"
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		form = "`key = value` lines under `[section]` headings, with text in quotes"
		v.SetConfigType("toml")
		err = v.ReadConfig(strings.NewReader(content))
	} else {
		var given map[string]any
		err = decodeYAML(content, &given) // JSON is YAML too
		if err == nil {
			err = v.MergeConfigMap(given)
		}
	}
	if errors.Is(err, errSecondDocument) {
		return fmt.Errorf("config: %s %w", path, err)
	} else if err != nil {
		return fmt.Errorf("config: %s: %w; write %s", path, cmp.Or(errors.Unwrap(err), err), form)
	}
	return nil
}

// unknownKeys returns an error for each key in the settings file that is not a setting.
func unknownKeys(v *viper.Viper, keys []string, path string) (errs []error) {
	for _, given := range slices.Sorted(slices.Values(v.AllKeys())) {
		if slices.ContainsFunc(keys, func(key string) bool { return inSection(given, key) }) {
			continue
		}
		if i := slices.IndexFunc(keys, func(key string) bool { return inSection(key, given) }); i < 0 {
			remedy := Suggest(given, keys, "mooring.example.yaml lists them all")
			errs = append(errs, fmt.Errorf("%s: no such setting; %s (from %s)", given, remedy, path))
		} else if v.Get(given) != nil {
			errs = append(errs, fmt.Errorf("%s: is a section; set a key in it, such as %s (from %s)", given, keys[i], path))
		}
	}
	return errs
}

// unknownVariables returns an error for each MOORING_ variable that is no setting but was probably meant as one,
// because it starts with a section's name or is close to a known variable. Any other may belong to the user's scripts.
func unknownVariables(keys []string) (errs []error) {
	known := []string{envName(fileFlag)}
	for _, key := range keys {
		known = append(known, envName(key))
	}
	for _, entry := range os.Environ() {
		given, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(given, variablePrefix) || slices.Contains(known, given) || kubernetesVariable.MatchString(entry) {
			continue
		}
		hasSectionPrefix := slices.ContainsFunc(keys, func(key string) bool {
			section, _, ok := strings.Cut(key, ".")
			return ok && strings.HasPrefix(given, envName(section+"."))
		})
		if hasSectionPrefix || nearest(given, known) != "" {
			remedy := Suggest(given, known, "unset it, or see mooring.example.yaml")
			errs = append(errs, fmt.Errorf("%s: no such setting; %s", given, remedy))
		}
	}
	return errs
}

// Shown returns the settings in the given keys and sections, nested as in a settings file, with secrets hidden.
func (s Settings) Shown(sections ...string) map[string]any {
	return nestBySection(s.fieldsIn(sections))
}
