package peer

import "github.com/mooring/mooring/pkg/wire"

// maxVoucher has room for the largest claims.
const maxVoucher = 1 << 10

// Standings returns, for each connection, what a gateway needs to say whether its peer
// has been revoked. They are the connections' own, for one goroutine to keep up to date.
func (h *Host) Standings() map[*Conn]*wire.Standing {
	h.mu.RLock()
	defer h.mu.RUnlock()
	standings := make(map[*Conn]*wire.Standing, len(h.conns))
	for _, c := range h.conns {
		standings[c] = c.standing
	}
	return standings
}

// Disown ends the connection because its peer has been revoked. It does not wait.
func (c *Conn) Disown() {
	c.end(wire.Fail(wire.Code_CODE_LEFT, "the token of %s has been revoked", c.name))
}
