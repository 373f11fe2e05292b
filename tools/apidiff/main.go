// Command apidiff prints the incompatible changes between two files that golang.org/x/exp/cmd/apidiff has written with -m -w.
//
// It differs from that command in one way: it knows which internal packages have moved. No other module can
// import those, so a move breaks no program. The original would take each moved type for a different type.
package main

import (
	"archive/zip"
	"fmt"
	"go/token"
	"go/types"
	"io/fs"
	"log"
	"os"
	"path"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
)

const module = "github.com/mooring/mooring"

// moved gives the present folder for each folder of internal/ that has another name in the baseline.
var moved = map[string]string{
	"balancer":    "edge/balancer",
	"certificate": "transport/certificate",
	"config":      "app/config",
	"console":     "app/console",
	"devices":     "frontend/tracker",
	"gateway":     "broker",
	"login":       "edge/login",
	"nat":         "edge/nat",
	"queue":       "broker/queue",
	"stomp":       "frontend/stomp",
	"terminal":    "client/loginstate",
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apidiff BASELINE CURRENT")
	}
	if err := compare(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func compare(baselineFile, currentFile string) error {
	baseline, err := readModule(baselineFile)
	if err != nil {
		return fmt.Errorf("%s: %w", baselineFile, err)
	}
	current, err := readModule(currentFile)
	if err != nil {
		return fmt.Errorf("%s: %w", currentFile, err)
	}
	return apidiff.ModuleChanges(baseline, current).TextIncompatible(os.Stdout, false)
}

// readModule reads a zip archive with the export data of each package, in a file named by its path and ".x".
func readModule(file string) (*apidiff.Module, error) {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	m := &apidiff.Module{Path: module + "/pkg"}
	for _, entry := range archive.File {
		packagePath, isPackage := strings.CutSuffix(entry.Name, ".x")
		if !isPackage {
			continue
		}
		p, err := readPackage(archive, packagePath)
		if err != nil {
			return nil, err
		}
		m.Packages = append(m.Packages, p)
	}
	if len(m.Packages) == 0 {
		return nil, fmt.Errorf("it holds no package of %s", module)
	}
	return m, nil
}

func readPackage(archive fs.FS, packagePath string) (*types.Package, error) {
	data, err := archive.Open(packagePath + ".x")
	if err != nil {
		return nil, err
	}
	defer data.Close()
	imports := make(map[string]*types.Package)
	p, err := gcexportdata.Read(data, token.NewFileSet(), imports, packagePath)
	for before, now := range moved {
		// A Package's path cannot be set, so it is replaced in place. Of an imported package, only the path is compared.
		if imported := imports[path.Join(module, "internal", before)]; imported != nil {
			*imported = *types.NewPackage(path.Join(module, "internal", now), path.Base(now))
		}
	}
	return p, err
}
