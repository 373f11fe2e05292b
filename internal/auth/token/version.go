package token

import (
	"errors"
	"regexp"
)

// later matches the start of a token or a key whose version is above this release's.
var later = regexp.MustCompile(`^mooring(-key)?([2-9]|[1-9][0-9]+)\.`)

var errLater = errors.New("a newer release made it, in a form that this one cannot read; upgrade this one")
