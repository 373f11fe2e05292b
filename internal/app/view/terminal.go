package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mooring/mooring/pkg/wire"
)

// A Terminal is what the gateway knows of a name.
type Terminal struct {
	Name      string    `json:"name"`
	Online    bool      `json:"online"`
	Reachable bool      `json:"reachable"` // it has a link, which messages need; a session alone makes it online
	Public    string    `json:"public"`
	Kind      string    `json:"kind"`
	Key       string    `json:"key,omitempty"`
	Session   *Session  `json:"session,omitempty"`
	Link      *Link     `json:"link,omitempty"`
	LastSeen  time.Time `json:"last_seen,omitzero"`
	Left      string    `json:"left,omitempty"`
	Refusal   string    `json:"refusal,omitempty"`
	RefusedAt time.Time `json:"refused_at,omitzero"`
}

// A Session is a live login session.
type Session struct {
	Server    string    `json:"server"`
	Since     time.Time `json:"since,omitzero"`
	RTT       float64   `json:"rtt_ms,omitempty"`
	Mapping   string    `json:"mapping,omitempty"`
	Filtering string    `json:"filtering,omitempty"`
}

// A Link is a live gateway link.
type Link struct {
	From  string    `json:"from"`
	Since time.Time `json:"since,omitzero"`
}

// NewTerminal describes t.
func NewTerminal(t *wire.Terminal) Terminal {
	r := Terminal{
		Name: t.Name, Online: t.Online, Reachable: t.Link != "", Public: t.Public, Kind: cmp.Or(t.Kind, "unknown"),
		LastSeen: Time(t.LastSeen), Left: t.Left, Refusal: t.Refusal, RefusedAt: Time(t.RefusedAt),
	}
	if s := t.Session; s != nil {
		r.Session = &Session{t.LoginServer, Time(s.Since), float64(s.RttMicros) / 1000, s.Mapping, s.Filtering}
	}
	if t.KeyId != 0 {
		r.Key = fmt.Sprintf("%08x", t.KeyId)
	}
	if t.Link != "" {
		r.Link = &Link{t.Link, Time(t.LinkSince)}
	}
	return r
}

// Time reads the protocol's Unix milliseconds, in which 0 means none.
func Time(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return printable(time.UnixMilli(ms))
}
