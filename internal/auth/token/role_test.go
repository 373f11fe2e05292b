package token

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

func TestAScopeCoversItsNamesQueuesAndTopics(t *testing.T) {
	claims := &wire.Claims{Name: "ops", Role: wire.Role_ROLE_OPERATOR, Scope: []string{"acme/*", "*-d", "topic:doors/acme/*", "dead*"}}
	for dest, want := range map[string]bool{
		"acme/door": true, "queue:acme/jobs": true, "topic:acme/news": true, "durable:acme/door:updates": true,
		"acme/pool/~hall": true, "durable:acme/pool/~hall": true, "queue:acme/pool/~00000000000000a1/3": true, "topic:doors/acme/1": true,

		"acme": false, "other/acme/door": false, "doors/acme/1": false, "queue:doors/acme/1": false, "ops": false,
		"other/~x-d": false, "durable:other:x-d": false, "durable:other/~x-d": false,
		"mooring/x-d": false, "topic:mooring/x-d": false, "topic:presence": false, "queue:dead-letters": false,
	} {
		if Sees(claims, dest) != want {
			t.Errorf("Sees(%s) should be %v", dest, want)
		}
	}
}

func TestWhatEachRoleMayDo(t *testing.T) {
	for want, claims := range map[string]*wire.Claims{
		"receive topic:t": {Name: "me", Role: wire.Role_ROLE_VIEWER},
		"send door, send queue:q, send topic:t, receive topic:t": {Name: "me", Role: wire.Role_ROLE_OPERATOR},
		"": {Name: "me", Enrolment: &wire.Enrolment{Names: []string{"*"}}},
	} {
		var allowed []string
		for _, dest := range []string{"door", "queue:q", "topic:t"} {
			if MaySend(claims, dest) {
				allowed = append(allowed, "send "+dest)
			}
		}
		for _, dest := range []string{"me", "door", "queue:q", "topic:t", "topic:app/~00000000000000a1/3", "queue:dead-letters"} {
			if MayReceive(claims, "me/~1", dest) {
				allowed = append(allowed, "receive "+dest)
			}
		}
		if got := strings.Join(allowed, ", "); got != want {
			t.Errorf("%v may %q, want %q", claims, got, want)
		}
	}
}

func TestClaimsThatContradictThemselvesAreRefused(t *testing.T) {
	const viewer = wire.Role_ROLE_VIEWER
	doors := &wire.Enrolment{Names: []string{"door-*"}}
	for want, claims := range map[string]*wire.Claims{
		"only a viewer or an operator":  {Admin: true, Scope: []string{"a/*"}},
		"takes the place of":            {Role: viewer, Receive: []string{"topic:a"}},
		"no role 7":                     {Role: 7},
		"only queues and topics":        {Role: viewer, Scope: []string{"queue:a"}},
		"also covers topic:presence":    {Role: viewer, Scope: []string{"p*"}},
		"also covers topic:positions":   {Role: viewer, Scope: []string{"a/*", "topic:*ions"}},
		"cannot be --admin":             {Enrolment: doors, Admin: true},
		"needs the pattern":             {Enrolment: new(wire.Enrolment)},
		"a pattern of queues or topics": {Enrolment: &wire.Enrolment{Names: []string{"queue:*"}}},
	} {
		claims.Name = "me"
		if _, err := NewKey().Issue(claims, time.Now()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: %v, want %q", claims, err, want)
		}
	}
}
