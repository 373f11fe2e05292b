package socket

// batchSize is the most datagrams in one system call.
const batchSize = 64

// A Datagram is one that has been read, or is to be written.
type Datagram struct {
	Data []byte
	Path Path
}

// A Batcher lets the goroutine that reads a socket take and answer many datagrams at
// a time. It never waits to fill a batch.
type Batcher interface {
	// ReadBatch waits for a datagram, and returns all that have come. They are valid until the next call.
	ReadBatch() ([]Datagram, error)
	// WriteBatch sends the datagrams in order, and returns how many of them it could not.
	WriteBatch([]Datagram) (failed int)
}

// oneByOne is a Batcher for any Conn.
type oneByOne struct {
	conn Conn
	buf  [BufferSize]byte
	read [1]Datagram
}

func (o *oneByOne) ReadBatch() ([]Datagram, error) {
	n, path, err := o.conn.Read(o.buf[:])
	if err != nil {
		return nil, err
	}
	o.read[0] = Datagram{o.buf[:n], path}
	return o.read[:], nil
}

func (o *oneByOne) WriteBatch(batch []Datagram) (failed int) {
	for _, d := range batch {
		if o.conn.Write(d.Data, d.Path) != nil {
			failed++
		}
	}
	return failed
}
