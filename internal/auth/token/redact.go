package token

import "regexp"

// secrets matches a key or a token. It requires 20 characters without a dot after the prefix,
// which every key and token has, so that a host name such as mooring1.example.com does not match.
var secrets = regexp.MustCompile(`(mooring(?:-key)?[0-9]+)\.[\w-]{20}[\w.-]*`)

// Redact hides the keys and tokens in a message. An error may quote one that a user gave in the wrong place.
func Redact(message string) string { return secrets.ReplaceAllString(message, "$1.(hidden)") }
