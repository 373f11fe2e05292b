package access

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// rotate takes steps on the key, and restarts the sites with the result.
func rotate(sites []*site, steps ...func(*token.Key) (*token.Key, error)) {
	key := sites[0].key
	for _, step := range steps {
		var err error
		key, err = step(key)
		rig.Check(sites[0], err)
	}
	for _, s := range sites {
		s.key, s.settings.Key = key, key.Text()
		s.restart()
	}
}

func saveTo(saved chan<- string) func(*agent.Config) {
	return func(c *agent.Config) {
		c.SaveToken = func(text string) error {
			saved <- text
			return nil
		}
	}
}

func (s *site) awaitKey(name string, key uint32) {
	s.Helper()
	s.awaitWho(name, "is known by its key", func(t *wire.Terminal) bool { return t.KeyId == key })
}

func TestARotationRenewsTokensAndRemembersWhoHasNotSavedOne(t *testing.T) {
	onEach(t, func(here, s *site) {
		sites := []*site{s}
		if here != s {
			sites = append(sites, here)
		}
		old, tokens := s.key.ID(), map[string]string{}
		for _, name := range []string{"away", "saver", "forgetful", "unlucky"} {
			tokens[name] = s.token(&wire.Claims{Name: name})
			a := s.connect(tokens[name])
			s.awaitKey(name, old)
			a.Close()
		}
		tracker, err := jt808.NewTerminal(phone)
		rig.Check(s, err)
		withCode, err := s.greet(tracker, tracker.Hello())
		rig.Check(s, err)

		rotate(sites, (*token.Key).Add, (*token.Key).Promote)
		saved, fault := make(chan string, 9), errors.New("the disk is full")
		s.connect(tokens["forgetful"])
		s.connect(tokens["unlucky"], func(c *agent.Config) {
			c.SaveToken = func(string) (err error) {
				err, fault = fault, nil
				return err
			}
		})
		s.connect(tokens["saver"], saveTo(saved))
		renewed := rig.Next(s, saved)
		here.awaitKey("saver", s.key.ID())
		here.awaitKey("unlucky", s.key.ID())

		rotate(sites, (*token.Key).Retire)
		for name, key := range map[string]uint32{"away": old, "forgetful": old, "saver": s.key.ID()} {
			s.awaitKey(name, key)
		}
		s.expect(s.tryLink(tokens["away"]), "another cluster")
		rig.Check(s, errors.Join(s.tryLink(renewed), s.tryLogin(renewed)))
		_, err = s.greet(tracker, withCode)
		rig.Check(s, err)
	})
}

func TestGatewaysOneStepApartWorkTogether(t *testing.T) {
	nats := natsrig.New(t, 1)
	ahead := newSite(t, func(c *server.Settings) { c.Cluster = nats.Settings(2) })
	behind := ahead.beside()
	for i, step := range []func(*token.Key) (*token.Key, error){(*token.Key).Add, (*token.Key).Promote, (*token.Key).Retire} {
		rotate([]*site{ahead}, step)
		// Each has a token from the other side's key file.
		door, bell := fmt.Sprint("door-", i), fmt.Sprint("bell-", i)
		ahead.connect(behind.token(&wire.Claims{Name: door}), func(c *agent.Config) {
			c.Handlers = map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) { return m, nil }}
		})
		a := behind.connect(ahead.token(&wire.Claims{Name: bell}))
		rig.Eventually(t, "a request crosses", func() bool {
			_, err := a.Request(ahead.ctx, door, nil)
			return err == nil
		})
		rig.Check(t, errors.Join(ahead.tryLogin(behind.token(&wire.Claims{Name: "van"})), behind.tryLogin(ahead.token(&wire.Claims{Name: "bus"}))))
		behind.key, behind.settings.Key = ahead.key, ahead.settings.Key
		behind.restart()
	}
}

func TestALeaseOutlivesItsTimeButNotItsRevocation(t *testing.T) {
	s := newSite(t)
	saved, ends := make(chan string, 999), time.Now().Add(4*time.Second)
	first := s.token(&wire.Claims{Name: "van", Lease: 4000, Expires: ends.UnixMilli()})
	a := s.connect(first, saveTo(saved), func(c *agent.Config) { c.NoLogin = false })
	fixed := s.connect(s.token(&wire.Claims{Name: "guest", Expires: ends.UnixMilli()}), saveTo(nil))
	s.expectEnd(fixed, "expired")
	s.awaitWho("van", "has a new session and its first link", func(t *wire.Terminal) bool {
		return t.Session.GetSince() >= ends.UnixMilli() && t.Link != "" && t.LinkSince < ends.UnixMilli()
	})
	s.expect(s.tryLink(first), "expired")

	rig.Next(t, saved)
	s.revoke("van")
	s.expectEnd(a, "revoked")
	latest := rig.Next(t, saved)
	for len(saved) > 0 {
		latest = <-saved
	}
	s.expect(s.tryLink(latest), "revoked")
}

func TestARenewalWithoutTLSShowsNoSecret(t *testing.T) {
	s := newSite(t, func(c *server.Settings) { c.Gateway.TLS = false })
	first := s.token(&wire.Claims{Name: "van"})
	rotate([]*site{s}, (*token.Key).Add, (*token.Key).Promote)

	tap, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer tap.Close()
	var up, down bytes.Buffer
	var pumps sync.WaitGroup
	gateway := s.dial(s.bound.Gateway.String())
	pumps.Go(func() {
		if conn, err := tap.Accept(); err == nil {
			pumps.Go(func() { _, _ = io.Copy(conn, io.TeeReader(gateway, &down)) })
			_, _ = io.Copy(gateway, io.TeeReader(conn, &up))
			_, _ = conn.Close(), gateway.Close()
		}
	})
	saved := make(chan string, 9)
	a := s.connect(first, saveTo(saved), func(c *agent.Config) { c.Gateways = []string{tap.Addr().String()} })
	renewed := rig.Next(t, saved)
	a.Close()
	pumps.Wait()

	seen := append(up.Bytes(), down.Bytes()...)
	for _, text := range []string{first, renewed} {
		tok, err := token.Parse(text)
		rig.Check(t, err)
		if !bytes.Contains(seen, []byte("renew")) || bytes.Contains(seen, tok.Secret) || bytes.Contains(seen, []byte(text[len(text)-20:])) {
			t.Errorf("the tap missed the renewal, or saw a secret")
		}
	}
}
