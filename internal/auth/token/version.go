package token

import (
	"errors"
	"regexp"
)

// newerVersion matches the start of a token or a key whose format is newer than this release can read.
var newerVersion = regexp.MustCompile(`^mooring(-key)?([2-9]|[1-9][0-9]+)\.`)

var errNewerVersion = errors.New("a newer release made it, in a form that this one cannot read; upgrade this one")
