//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"syscall"

	"github.com/pion/stun/v3"
)

// startCoturn runs coturn as a bare STUN server, with the shortest answers that it can give.
// It has no state for a terminal, so it ignores the number of terminals.
func (r *round) startCoturn(ctx context.Context, _ int, _ figures) (processes, []*source, error) {
	address, err := freeAddresses(1)
	if err != nil {
		return nil, nil, err
	}
	p, err := r.start(exec.Command("turnserver", "-n", "--stun-only",
		"--listening-ip=127.0.0.1", "--relay-ip=127.0.0.1", "--listening-port="+port(address[0]),
		"--no-tcp", "--no-tls", "--no-dtls", "--no-cli",
		"--no-stdout-log", "--log-file=turn.log", "--pidfile=turn.pid", "--db=turn.db",
		"--no-rfc5780", "--no-stun-backward-compatibility", "--response-origin-only-with-rfc5780", "--no-software-attribute"))
	if err != nil {
		return nil, nil, err
	}
	all, err := r.dial(ctx, address[0], func(ctx context.Context, s *source, _ int) (err error) {
		s.pinger = bindings{}
		starting := await(ctx, func() error {
			err = s.exchange(1, s.ask, s.check)
			if errors.Is(err, syscall.ECONNREFUSED) {
				return err
			}
			return nil
		})
		return errors.Join(starting, err)
	})
	return processes{p}, all, err
}

// bindings is the pinger for STUN. It holds the ids of the binding requests that await an answer.
type bindings map[[stun.TransactionIDSize]byte]bool

// The type, length and magic cookie of a request, and the type of its answer.
var (
	bindingRequest = []byte{0, 1, 0, 0, 0x21, 0x12, 0xa4, 0x42}
	bindingSuccess = []byte{1, 1}
)

func (b bindings) ask(buf []byte) []byte {
	var id [stun.TransactionIDSize]byte
	rand.Read(id[:])
	b[id] = true
	return append(append(buf[:0], bindingRequest...), id[:]...)
}

func (b bindings) check(answer []byte) error {
	if stun.IsMessage(answer) && bytes.HasPrefix(answer, bindingSuccess) {
		if id := [stun.TransactionIDSize]byte(answer[len(bindingRequest):]); b[id] {
			delete(b, id)
			return nil
		}
	}
	return fmt.Errorf("a binding request was answered with %x", answer)
}
