package socket

// batchSize is the most datagrams in one system call.
const batchSize = 64

// A Datagram is a UDP payload that has been read or is to be written, with its addresses.
type Datagram struct {
	Data []byte
	Path Path
}

// A Batcher reads and writes many datagrams in one system call. It is for the one goroutine
// that reads the socket, and it never waits for a batch to fill.
type Batcher interface {
	// ReadBatch waits for a datagram, and returns it with others that have already arrived.
	// They are valid until the next call.
	ReadBatch() ([]Datagram, error)
	// WriteBatch sends the datagrams in order, and returns how many of them could not be sent.
	WriteBatch([]Datagram) (failed int)
}

// A singleBatcher is the fallback Batcher, which moves one datagram at a time through any Conn.
type singleBatcher struct {
	conn Conn
	buf  [BufferSize]byte
	read [1]Datagram
}

func (o *singleBatcher) ReadBatch() ([]Datagram, error) {
	n, path, err := o.conn.Read(o.buf[:])
	if err != nil {
		return nil, err
	}
	o.read[0] = Datagram{Data: o.buf[:n], Path: path}
	return o.read[:], nil
}

func (o *singleBatcher) WriteBatch(batch []Datagram) (failed int) {
	for _, d := range batch {
		if o.conn.Write(d.Data, d.Path) != nil {
			failed++
		}
	}
	return failed
}
