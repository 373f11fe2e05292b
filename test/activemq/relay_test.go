package activemq

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"sync"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// A filter sees each command of the importer before the source does, and may write to the importer.
// If it returns false, the command is dropped and the connection is cut.
type filter func(cmd command.Command, importer net.Conn) (pass bool)

// relay forwards connections to the source until the test ends, and returns its own address. With a config it speaks TLS.
func (s *scene) relay(config *tls.Config, f filter) (address string) {
	listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for {
			importer, err := listener.Accept()
			if err != nil {
				return
			}
			goroutines.Go(func() { s.forward(importer, f) }) // It ends with the importer's process, at the latest.
		}
	})
	s.Cleanup(func() {
		listener.Close()
		goroutines.Wait()
	})
	return listener.Addr().String()
}

func (s *scene) forward(importer net.Conn, f filter) {
	defer importer.Close()
	broker, err := net.Dial("tcp", s.source.address)
	if err != nil {
		s.Error(err)
		return
	}
	var answers sync.WaitGroup
	defer answers.Wait()
	defer broker.Close()
	answers.Go(func() { _, _ = io.Copy(importer, broker) }) // Either side may be cut.
	for {
		var size uint32
		if binary.Read(importer, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(importer, frame); err != nil {
			return
		}
		cmd, err := command.Decode(frame)
		if err != nil {
			s.Errorf("the importer has sent a bad frame: %v", err)
		}
		if !f(cmd, importer) {
			return
		}
		if _, err := broker.Write(append(binary.BigEndian.AppendUint32(nil, size), frame...)); err != nil {
			return
		}
	}
}

// atCommit returns a filter that calls act for the importer's nth commit at the source, and passes all else.
// At that moment Mooring has stored the batch, and the source has not removed it.
func atCommit(n int, act func(importer net.Conn) (pass bool)) filter {
	return func(cmd command.Command, importer net.Conn) bool {
		if isCommit(cmd) {
			n--
			return n != 0 || act(importer)
		}
		return true
	}
}

func isCommit(cmd command.Command) bool {
	tx, isTx := cmd.(*command.TransactionInfo)
	return isTx && tx.Operation == command.Commit
}
