package token

import "regexp"

// No key or token has a dot so early, and a host name has.
var secrets = regexp.MustCompile(`(mooring(?:-key)?[0-9]+)\.[\w-]{20}[\w.-]*`)

// Redact hides the keys and tokens in a message, which quotes one that was given in the wrong place.
func Redact(message string) string { return secrets.ReplaceAllString(message, "$1.(hidden)") }
