package peer

import "github.com/mooring/mooring/pkg/wire"

// maxVoucher is the size of the largest valid voucher: one with the largest claims.
const maxVoucher = 1 << 10

// Standings returns, for each connection, what a gateway needs to say whether its peer has been
// revoked. The values are not copies. One goroutine at a time may read and update them.
func (h *Host) Standings() map[*Conn]*wire.Standing {
	h.mu.RLock()
	defer h.mu.RUnlock()
	standings := make(map[*Conn]*wire.Standing, len(h.conns))
	for _, c := range h.conns {
		standings[c] = c.standing
	}
	return standings
}

// EndRevoked ends the connection because its peer's token has been revoked. It does not wait.
func (c *Conn) EndRevoked() {
	c.end(wire.Fail(wire.Code_CODE_LEFT, "the token of %s has been revoked", c.name))
}
