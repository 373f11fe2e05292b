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

// serviceLink matches what Kubernetes sets for any service whose name starts with mooring.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_\w+)=|_PORT=(tcp|udp)://`)

func (s *Settings) fields() []field { return fieldsOf(reflect.ValueOf(s).Elem(), "") }

// AddFlags adds --config, and a flag for each setting in the given keys and sections.
func AddFlags(flags *pflag.FlagSet, sections ...string) {
	if flags.Lookup(fileFlag) == nil {
		flags.String(fileFlag, "", "Read settings from this YAML `file`.")
	}
	defaults := Default()
	for _, f := range defaults.fields() {
		if flags.Lookup(f.key) != nil || !slices.ContainsFunc(sections, func(s string) bool { return within(f.key, s) }) {
			continue
		}
		flag := flags.VarPF(&flagText{kind: f.kind()}, f.key, "", f.help)
		if !f.value.IsZero() {
			flag.DefValue = strings.Trim(fmt.Sprint(f.shown()), "[]")
		}
		if f.kind() == "list" {
			flag.DefValue = strings.ReplaceAll(flag.DefValue, " ", ",")
		}
		if f.kind() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText holds a flag as typed, so that one parser serves flags, variables and files.
type flagText struct {
	kind  string
	texts []string // one for each use
}

func (f *flagText) String() string { return strings.Join(f.texts, ",") }
func (f *flagText) Type() string   { return f.kind }

func (f *flagText) Set(s string) error {
	f.texts = append(f.texts, s)
	return nil
}

// given returns every use of a list's flag, and the last of any other.
func (f *flagText) given() any {
	if f.kind == "list" {
		return f.texts
	}
	return f.texts[len(f.texts)-1]
}

// Load takes each setting from its flag, else its variable, else the file
// named by --config, else its default. It reports all mistakes at once.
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
	errs := append(strayKeys(v, keys, path), strayVariables(keys)...)
	for _, f := range fields {
		source := path
		v.MustBindEnv(f.key, variable(f.key))
		if os.Getenv(variable(f.key)) != "" {
			source = variable(f.key)
		}
		if flag := flags.Lookup(f.key); flag != nil && flag.Changed {
			if typed, ok := flag.Value.(*flagText); ok { // a command's own flag may share a key's name
				source = "--" + f.key
				v.Set(f.key, typed.given())
			}
		}
		if err := assign(f.key, f.value, v.Get(f.key)); err != nil {
			errs = append(errs, fmt.Errorf("%w (from %s)", err, source))
		}
	}
	return settings, errors.Join(errs...)
}

// File returns the path of the settings file, or "" if there is none.
func File(flags *pflag.FlagSet) string {
	path, _ := flags.GetString(fileFlag)
	return cmp.Or(path, os.Getenv(variable(fileFlag)))
}

// falseSpace finds a no-break space in or around a key, where it looks right and changes the meaning.
var falseSpace = regexp.MustCompile(`(?m)^[ \t\w.-]*[:=]?\x{a0}`)

func readFile(v *viper.Viper, path string) error {
	content, err := text.ReadFile(path, maxFileSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("config: there is no file %s; correct the path, or start from a copy of mooring.example.yaml", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("config: %w; let this user read it, which under the systemd unit means giving it to the group mooring-secrets with mode 640", err)
	case err != nil:
		return fmt.Errorf("config: %w", err)
	}
	if at := falseSpace.FindStringIndex(content); at != nil {
		return fmt.Errorf("config: %s: line %d has a no-break space, as pasted text often does; type a plain one", path, 1+strings.Count(content[:at[0]], "\n"))
	}
	form := "`key: value` lines, indented with spaces, as in mooring.example.yaml"
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		form = "`key = value` lines under `[section]` headings, with text in quotes"
		v.SetConfigType("toml")
		err = v.ReadConfig(strings.NewReader(content))
	} else {
		var given map[string]any
		if err = decodeYAML(content, &given); err == nil { // which covers JSON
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

// strayKeys finds what the file holds beside settings.
func strayKeys(v *viper.Viper, keys []string, path string) (errs []error) {
	for _, given := range slices.Sorted(slices.Values(v.AllKeys())) {
		if slices.ContainsFunc(keys, func(key string) bool { return within(given, key) }) {
			continue
		}
		if i := slices.IndexFunc(keys, func(key string) bool { return within(key, given) }); i < 0 {
			errs = append(errs, fmt.Errorf("%s: no such setting; %s (from %s)", given, Suggest(given, keys, "mooring.example.yaml lists them all"), path))
		} else if v.Get(given) != nil {
			errs = append(errs, fmt.Errorf("%s: is a section; set a key in it, such as %s (from %s)", given, keys[i], path))
		}
	}
	return errs
}

// strayVariables finds variables that were meant as settings: those that lie
// in a section or are a slip away from a key. Others may be a script's own.
func strayVariables(keys []string) (errs []error) {
	known := []string{variable(fileFlag)}
	for _, key := range keys {
		known = append(known, variable(key))
	}
	for _, entry := range os.Environ() {
		given, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(given, variablePrefix) || slices.Contains(known, given) || serviceLink.MatchString(entry) {
			continue
		}
		inSection := slices.ContainsFunc(keys, func(key string) bool {
			section, _, ok := strings.Cut(key, ".")
			return ok && strings.HasPrefix(given, variable(section+"."))
		})
		if inSection || nearest(given, known) != "" {
			errs = append(errs, fmt.Errorf("%s: no such setting; %s", given, Suggest(given, known, "unset it, or see mooring.example.yaml")))
		}
	}
	return errs
}

// Shown returns the settings in the given keys and sections as a settings file nests them, with secrets hidden.
func (s Settings) Shown(sections ...string) map[string]any {
	return tree(slices.DeleteFunc(s.fields(), func(f field) bool {
		return !slices.ContainsFunc(sections, func(section string) bool { return within(f.key, section) })
	}))
}
