package access

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/frontend/tracker/jt808"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// rotate takes steps on the key, and restarts the servers with the result.
func rotate(servers []*testbed.Deployment, steps ...func(*token.Key) (*token.Key, error)) {
	key := servers[0].Key
	for _, step := range steps {
		var err error
		key, err = step(key)
		rig.Check(servers[0], err)
	}
	for _, d := range servers {
		d.UseKey(key)
		d.Restart()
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

func awaitKey(d *testbed.Deployment, name string, key uint32) {
	d.Helper()
	d.AwaitWho(name, "is known by its key", func(t *wire.Terminal) bool { return t.KeyId == key })
}

func TestARotationRenewsTokensAndRemembersWhoHasNotSavedOne(t *testing.T) {
	onEach(t, func(here, d *testbed.Deployment) {
		servers := []*testbed.Deployment{d}
		if here != d {
			servers = append(servers, here)
		}
		old, tokens := d.Key.ID(), map[string]string{}
		for _, name := range []string{"away", "saver", "forgetful", "unlucky"} {
			tokens[name] = d.Token(&wire.Claims{Name: name})
			a := d.ConnectToken(tokens[name])
			awaitKey(d, name, old)
			a.Close()
		}
		tracker, err := jt808.NewTerminal(phone)
		rig.Check(d, err)
		withCode, err := logInTracker(d, tracker, tracker.Hello())
		rig.Check(d, err)

		rotate(servers, (*token.Key).Add, (*token.Key).Promote)
		saved, fault := make(chan string, 9), errors.New("the disk is full")
		d.ConnectToken(tokens["forgetful"])
		d.ConnectToken(tokens["unlucky"], func(c *agent.Config) {
			c.SaveToken = func(string) (err error) {
				err, fault = fault, nil
				return err
			}
		})
		d.ConnectToken(tokens["saver"], saveTo(saved))
		renewed := rig.Next(d, saved)
		awaitKey(here, "saver", d.Key.ID())
		awaitKey(here, "unlucky", d.Key.ID())

		rotate(servers, (*token.Key).Retire)
		for name, key := range map[string]uint32{"away": old, "forgetful": old, "saver": d.Key.ID()} {
			awaitKey(d, name, key)
		}
		d.ExpectErrorText(tryAgent(d, tokens["away"]), "another cluster")
		rig.Check(d, errors.Join(tryAgent(d, renewed), tryLogin(d, renewed)))
		_, err = logInTracker(d, tracker, withCode)
		rig.Check(d, err)
	})
}

func TestGatewaysOneStepApartWorkTogether(t *testing.T) {
	ahead := start(t, testbed.Clustered(t, 2))
	behind := ahead.AddGateway()
	for i, step := range []func(*token.Key) (*token.Key, error){(*token.Key).Add, (*token.Key).Promote, (*token.Key).Retire} {
		rotate([]*testbed.Deployment{ahead}, step)
		// Each has a token from the other side's key file.
		door, bell := fmt.Sprint("door-", i), fmt.Sprint("bell-", i)
		ahead.ConnectToken(behind.Token(&wire.Claims{Name: door}), testbed.Handling(testbed.Echo))
		a := behind.ConnectToken(ahead.Token(&wire.Claims{Name: bell}))
		rig.Eventually(t, "a request crosses", func() bool {
			_, err := a.Request(ahead.Ctx, door, nil)
			return err == nil
		})
		rig.Check(t, errors.Join(tryLogin(ahead, behind.Token(&wire.Claims{Name: "van"})), tryLogin(behind, ahead.Token(&wire.Claims{Name: "bus"}))))
		behind.UseKey(ahead.Key)
		behind.Restart()
	}
}

func TestALeaseOutlivesItsTimeButNotItsRevocation(t *testing.T) {
	d := start(t)
	saved, ends := make(chan string, 999), time.Now().Add(4*time.Second)
	first := d.Token(&wire.Claims{Name: "van", Lease: 4000, Expires: ends.UnixMilli()})
	a := d.ConnectToken(first, saveTo(saved), func(c *agent.Config) { c.NoLogin = false })
	fixed := d.ConnectToken(d.Token(&wire.Claims{Name: "guest", Expires: ends.UnixMilli()}), saveTo(nil))
	expectEnd(d, fixed, "expired")
	d.AwaitWho("van", "has a new session and its first link", func(t *wire.Terminal) bool {
		return t.Session.GetSince() >= ends.UnixMilli() && t.Link != "" && t.LinkSince < ends.UnixMilli()
	})
	d.ExpectErrorText(tryAgent(d, first), "expired")

	rig.Next(t, saved)
	revoke(d, "van")
	expectEnd(d, a, "revoked")
	latest := rig.Next(t, saved)
	for len(saved) > 0 {
		latest = <-saved
	}
	d.ExpectErrorText(tryAgent(d, latest), "revoked")
}

func TestARenewalWithoutTLSShowsNoSecret(t *testing.T) {
	d := start(t, func(c *server.Settings) { c.Gateway.TLS = false })
	first := d.Token(&wire.Claims{Name: "van"})
	rotate([]*testbed.Deployment{d}, (*token.Key).Add, (*token.Key).Promote)

	tap, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer tap.Close()
	var up, down bytes.Buffer
	var pumps sync.WaitGroup
	gateway := d.Dial("gateway")
	pumps.Go(func() {
		if conn, err := tap.Accept(); err == nil {
			pumps.Go(func() { _, _ = io.Copy(conn, io.TeeReader(gateway, &down)) })
			_, _ = io.Copy(gateway, io.TeeReader(conn, &up))
			_, _ = conn.Close(), gateway.Close()
		}
	})
	saved := make(chan string, 9)
	a := d.ConnectToken(first, saveTo(saved), testbed.At(tap.Addr().String()))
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
