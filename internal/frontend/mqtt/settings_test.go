package mqtt

import (
	"strings"
	"testing"
	"time"
)

func TestTheDefaultsAreValidAndSecure(t *testing.T) {
	s := DefaultSettings()
	if err := s.Validate(); err != nil || !s.TLS || s.Listen != "" {
		t.Errorf("the defaults are %+v, with the error %v", s, err)
	}
}

func TestASettingIsAcceptedUpToItsLimitAndNoFurther(t *testing.T) {
	for _, c := range []struct {
		key          string
		field        func(*Settings) *time.Duration
		valid, wrong time.Duration
	}{
		{"mqtt.session-expiry", func(s *Settings) *time.Duration { return &s.SessionExpiry }, time.Second, time.Second - 1},
		{"mqtt.max-keep-alive", func(s *Settings) *time.Duration { return &s.MaxKeepAlive }, 0, -time.Second},
		{"mqtt.max-keep-alive", func(s *Settings) *time.Duration { return &s.MaxKeepAlive }, time.Second, time.Second - 1},
		{"mqtt.max-keep-alive", func(s *Settings) *time.Duration { return &s.MaxKeepAlive }, 65535 * time.Second, 65536 * time.Second},
		{"mqtt.stall", func(s *Settings) *time.Duration { return &s.Stall }, 100 * time.Millisecond, 99 * time.Millisecond},
	} {
		s := DefaultSettings()
		*c.field(&s) = c.valid
		if err := s.Validate(); err != nil {
			t.Errorf("%s: %v is refused: %v", c.key, c.valid, err)
		}
		*c.field(&s) = c.wrong
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), c.key+": ") || !strings.Contains(err.Error(), "; give") {
			t.Errorf("%s: %v gives the error %v, want one with the key and a remedy", c.key, c.wrong, err)
		}
	}
}

func TestAMalformedOriginIsRefused(t *testing.T) {
	s := DefaultSettings()
	s.Origins = []string{"https://*.example.com", "https://["}
	if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), "mqtt.origins: ") {
		t.Errorf("got the error %v, want one for mqtt.origins", err)
	}
}
