package broker

import (
	"cmp"
	"crypto/hmac"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

var wrongSecret = wire.Fail(wire.Code_CODE_REFUSED, "the token's secret is wrong; copy the whole token again, or issue a new one")

// checkStanding says why a token whose secret has been proved is not accepted, if so. Every door asks here.
func (g *Broker) checkStanding(tok *token.Token) error {
	if err := cmp.Or(tok.CheckExpiry(time.Now()), g.revoked.Check(tok.Claims.Name, tok.Claims.Issued), g.checkName(tok.Claims)); err != nil {
		return wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	return nil
}

// CheckToken returns the token with this text, secret and all, or a *wire.Failure that says why it is refused.
func (g *Broker) CheckToken(text string) (*token.Token, error) {
	shown, err := token.Parse(text)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	tok, err := g.options.Key.Open(shown.Public)
	if err != nil {
		return nil, wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	err = wrongSecret
	if hmac.Equal(shown.Secret, tok.Secret) {
		err = g.checkStanding(tok)
	}
	if err != nil {
		g.roll.Refused(time.Now(), tok.Claims.Name, err.Error())
		return nil, err
	}
	return shown, nil
}

// checkStanding says why the link's token is no longer accepted, if so.
func (l *link) checkStanding(now time.Time) *wire.Failure {
	if err := cmp.Or(token.CheckExpiry(l.expires.Load(), now), l.g.revoked.Check(l.claims.Name, l.claims.Issued)); err != nil {
		return wire.Fail(wire.Code_CODE_REFUSED, "%v", err)
	}
	return nil
}

// hungUp reports whether a connection was ended by the other side or the network, and not by the gateway.
func hungUp(why *wire.Failure) bool {
	return why.Code == wire.Code_CODE_CUT || why.Code == wire.Code_CODE_BYE
}

// recordDeparture notes, for `mooring who`, why the link has closed. An Agent often learns from
// its login server that its token is no longer good, and hangs up before the Monitor has looked.
func (l *link) recordDeparture(now time.Time) {
	why := l.reason.Load()
	if hungUp(why) {
		why = cmp.Or(l.checkStanding(now), why)
	}
	if why.Code == wire.Code_CODE_REFUSED {
		l.g.roll.Refused(now, l.name, why.Text)
	}
	l.g.roll.Disconnected(now, l.name, why.Text, l.silence())
}

// recordRefusal notes, for `mooring who`, why a registration with this token failed. One that
// the other side abandoned was not refused, and must not hide the last real refusal.
func (g *Broker) recordRefusal(tok *token.Token, why *wire.Failure) {
	text := why.Text
	if hungUp(why) {
		switch err := g.checkStanding(tok); {
		case err != nil:
			text = err.Error()
		case !g.settings.TLS && why.Code == wire.Code_CODE_CUT:
			// Without TLS the Agent checks the gateway's proof first, and hangs up if the secrets differ.
			text = "it hung up before it proved its token; if that repeats, the token's secret is wrong, so copy the whole token again"
		default:
			return
		}
	}
	g.roll.Refused(time.Now(), tok.Claims.Name, text)
}
