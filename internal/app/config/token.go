package config

import (
	"fmt"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
)

// GivenToken returns the token from the setting token or token-file, or "" if neither is set.
func (s Settings) GivenToken() (string, error) {
	if s.TokenFile == "" {
		return s.Token, nil
	}
	line, err := text.ReadFile(s.TokenFile, maxKeyFileSize)
	if err != nil {
		return "", fmt.Errorf("token-file: %w; name a file that holds what `mooring token` printed", err)
	}
	if _, err := token.Parse(line); err != nil {
		return "", fmt.Errorf("token-file: %s: %w", s.TokenFile, err)
	}
	return line, nil
}

// tokenFitsAs reports whether the given token is an enrolment token, which needs the setting as, or else has that name.
// A terminal can thus start with the same settings before and after it has enrolled.
func (s Settings) tokenFitsAs() bool {
	given, err := s.GivenToken()
	if err != nil {
		return true // The command reports this error, which says more, when it reads the token.
	}
	t, err := token.Parse(given)
	return err == nil && (t.Claims.Enrolment != nil || t.Claims.Name == s.As)
}
