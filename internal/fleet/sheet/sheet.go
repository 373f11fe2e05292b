// Package sheet reads and writes the fleet as files for other programs: the registry as CSV for
// spreadsheets, and history as CSV or GPX.
//
// A sheet has a header, and then one row for each name:
//
//	name,site,floor,state:online
//	door-7,north,'-1,true
//
// Every column but "name" is a label, except that those which start with "state:" are only for the reader's information.
// An apostrophe keeps a spreadsheet from taking a cell for a formula (guard.go).
package sheet

import (
	"strings"

	"github.com/mooring/mooring/internal/common/name"
)

const (
	// MaxBytes is the size of the largest file that is read, as UTF-8.
	MaxBytes = 64 << 20
	// maxCells limits the cells of a file, empty ones included, since each takes far more memory than its one byte.
	maxCells = 5_000_000

	nameColumn = "name"
	// statePrefix marks the columns of a terminal's state. No label's key has a colon.
	statePrefix = "state:"
)

// Registrable reports whether a terminal's name can be in the registry. Those of instances and servers cannot.
func Registrable(terminal string) bool {
	return !name.IsTemporary(terminal) && !strings.HasPrefix(terminal, name.ServerPrefix)
}
