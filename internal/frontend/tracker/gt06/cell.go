package gt06

// A cell identifies the mobile network's cell that the tracker is using.
type cell struct {
	Country uint64 `json:"country"`
	Network uint64 `json:"network"`
	Area    uint64 `json:"area"`
	ID      uint64 `json:"id"`
}

// cellSizes are the sizes of the fields that follow a cell block's country code (2).
type cellSizes struct{ network, area, id int }

var (
	cell2G   = cellSizes{network: 1, area: 2, id: 3}
	cell3G   = cellSizes{network: 1, area: 2, id: 4}
	cellWide = cellSizes{network: 2, area: 2, id: 4}
	cell4G   = cellSizes{network: 1, area: 4, id: 8}
)

// hasWideNetwork reports whether the cell block at the start of b says that its network code takes two bytes.
func hasWideNetwork(b []byte) bool { return len(b) > 0 && b[0]&0x80 != 0 }

// readCell reads the cell block at the start of b, and returns what follows it. If b is too short for one, it keeps b as unknown.
func (r *report) readCell(b []byte, sizes cellSizes) []byte {
	if hasWideNetwork(b) {
		sizes.network = 2
	}
	if len(b) < 2+sizes.network+sizes.area+sizes.id {
		r.keep("cell", b)
		return nil
	}
	take := func(size int) (n uint64) {
		for _, c := range b[:size] {
			n = n<<8 | uint64(c)
		}
		b = b[size:]
		return n
	}
	c := new(cell)
	c.Country = take(2) & 0x7fff
	c.Network = take(sizes.network)
	c.Area = take(sizes.area)
	c.ID = take(sizes.id)
	r.extra.Cell = c
	return b
}
