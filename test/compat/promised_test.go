package compat

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/testkit/golden"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
)

const root = "../../"

// apidiff stops at the name of an internal type. Users still reach its fields and
// methods, through an alias or a field, so they are listed by the way that leads to them.
func TestPromisedFields(t *testing.T) {
	var today []string
	for name, value := range map[string]any{
		"server.Settings": server.Settings{}, "server.Tiers": server.All, "agent.Schedule": agent.Schedule{}, "agent.Session": agent.Session{},
	} {
		today = append(today, membersOf(name, reflect.TypeOf(value))...)
	}
	golden.Promised(t, "promised/fields.txt", today)
}

func membersOf(path string, of reflect.Type) (members []string) {
	for method, value := range reflect.New(of).Methods() {
		if !strings.HasPrefix(path, "server.Settings") { // its sections' methods are for the tiers
			members = append(members, fmt.Sprintf("%s.%s %v", path, method.Name, value.Type()))
		}
	}
	if of.Kind() != reflect.Struct {
		return append(members, fmt.Sprintf("%s %v", path, of.Kind()))
	}
	for field := range of.Fields() {
		switch path := path + "." + field.Name; {
		case !field.IsExported():
		case isInternal(field.Type):
			members = append(members, membersOf(path, field.Type)...)
		case field.Type.Kind() == reflect.Slice && isInternal(field.Type.Elem()):
			members = append(members, membersOf(path+"[]", field.Type.Elem())...)
		default:
			members = append(members, fmt.Sprintf("%s %v", path, field.Type))
		}
	}
	return members
}

func isInternal(t reflect.Type) bool { return strings.Contains(t.PkgPath(), "/internal/") }

func TestPromisedSettings(t *testing.T) {
	golden.Promised(t, "promised/settings.txt", settingsIn("", reflect.ValueOf(server.DefaultSettings())))
}

func settingsIn(prefix string, section reflect.Value) (keys []string) {
	for field, value := range section.Fields() {
		switch key := prefix + field.Tag.Get("mapstructure"); {
		case value.Kind() == reflect.Struct:
			keys = append(keys, settingsIn(key+".", value)...)
		case value.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			keys = append(keys, settingsIn(key+"[].", reflect.Zero(field.Type.Elem()))...)
		case strings.HasSuffix(key, "port"): // firewalls know these defaults
			keys = append(keys, fmt.Sprintf("%s %v = %v", key, field.Type, value))
		default:
			keys = append(keys, fmt.Sprintf("%s %v", key, field.Type))
		}
	}
	return keys
}

// A test in pkg/server keeps the page equal to what running servers have registered.
func TestPromisedMetrics(t *testing.T) {
	var today []string
	for line := range strings.Lines(string(rig.Must(os.ReadFile(root + "docs/metrics.md")))) {
		cells := strings.Split(strings.ReplaceAll(line, "`", ""), " | ")
		metric, ok := strings.CutPrefix(cells[0], "| ")
		if !ok || !strings.HasPrefix(metric, "mooring_") {
			continue
		}
		today = append(today, metric+" "+cells[1])
		for series := range strings.SplitSeq(strings.Trim(cells[len(cells)-1], " |\r\n"), "; ") {
			if label, values, ok := strings.Cut(series, ": "); ok {
				for value := range strings.SplitSeq(values, ", ") {
					today = append(today, fmt.Sprintf("%s{%s=%q}", metric, label, value))
				}
			}
		}
	}
	golden.Promised(t, "promised/metrics.txt", today)
}

// An http.ServeMux does not tell its patterns.
func TestPromisedRoutes(t *testing.T) {
	golden.Promised(t, "promised/routes.txt", inSource(t, `"((?:GET|POST|PUT|PATCH|DELETE) /[^" ]*)"`, "internal/app/console", "internal/app/endpoint"))
}

// inSource returns the group of each match in the folders' Go files, apart from tests.
func inSource(t *testing.T, pattern string, folders ...string) (found []string) {
	for _, folder := range folders {
		rig.Check(t, filepath.WalkDir(root+folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(rig.Must(os.ReadFile(path))), -1) {
					found = append(found, match[1])
				}
			}
			return err
		}))
	}
	return found
}
