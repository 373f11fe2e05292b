package check

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const unitFile = "deploy/systemd/mooring@.service"

func TestUnitStartsEachTier(t *testing.T) {
	unit := read(t, unitFile)
	value := func(key string) string {
		return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(unit)[1]
	}
	credential, _, _ := strings.Cut(value("LoadCredential"), ":")
	grace, err := time.ParseDuration(value("TimeoutStopSec") + "s")
	must(t, err)
	shipped := read(t, "deploy/systemd/mooring.yaml")
	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(shipped, "$1")
	for _, program := range []string{"lbserver", "loginserver", "gateway"} {
		expand := strings.NewReplacer("%i", program, "${CREDENTIALS_DIRECTORY}", "/etc/credentials", "${STATE_DIRECTORY}", "/var/lib/state")
		for _, settings := range []string{shipped, uncommented} {
			process{args: strings.Fields(expand.Replace(value("ExecStart"))), files: map[string]string{
				"/etc/credentials/" + credential: newKey(t),
				"/etc/mooring/mooring.yaml":      settings,
			}}.check(t).checkGrace(t, grace)
		}
	}
}

func TestSystemdReadsTheUnit(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("needs systemd-analyze")
	}
	path := filepath.Join(t.TempDir(), "mooring@gateway.service")
	must(t, os.WriteFile(path, []byte(strings.ReplaceAll(read(t, unitFile), "/usr/local/bin", programs)), 0o644))
	// systemd only warns about an unknown key, and does not fail.
	if out, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(out), "mooring@") {
		t.Errorf("%v: %s", err, out)
	}
}
