package share

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
)

// An Opener is a connection to a Server.
type Opener interface {
	OpenStream(context.Context) (net.Conn, error)
}

// ask makes a request and, if that is granted, lets use have the stream. The stream ends with ctx.
func ask(ctx context.Context, server Opener, request *peerpb.ShareRequest, use func(net.Conn, *peerpb.ShareStep) error) error {
	stream, err := server.OpenStream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { abort(stream) })()
	var answer *peerpb.ShareStep
	if err = transfer.Write(stream, request); err == nil {
		answer, err = transfer.ReadStep(stream)
	}
	if err == nil && use != nil {
		err = use(stream, answer)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Ping makes one round trip.
func Ping(ctx context.Context, server Opener) error {
	return ask(ctx, server, &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Ping{Ping: true}}, nil)
}

// Get fetches FOLDER/PATH.
func Get(ctx context.Context, server Opener, remote string, target transfer.Target, progress transfer.Progress) (result transfer.Result, err error) {
	request := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Get{Get: remote}}
	err = ask(ctx, server, request, func(stream net.Conn, _ *peerpb.ShareStep) error {
		if result, err = transfer.Receive(stream, target, progress); err == nil {
			// The server's close shows that it has heard of the success, before the connection ends.
			_, _ = stream.Read(make([]byte, 1))
		}
		return err
	})
	return result, err
}

// Put stores file as FOLDER/PATH, or within that if it is a folder, and returns where.
func Put(ctx context.Context, server Opener, file *os.File, remote string, progress transfer.Progress) (stored string, result transfer.Result, err error) {
	request := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Put{Put: remote}, Name: filepath.Base(file.Name())}
	err = ask(ctx, server, request, func(stream net.Conn, answer *peerpb.ShareStep) error {
		stored = answer.Path
		result, err = transfer.Send(stream, file, progress)
		return err
	})
	return stored, result, err
}

// CheckPort returns nil if the server offers the port to this caller. It does not connect to it.
func CheckPort(ctx context.Context, server Opener, port uint16) error {
	return ask(ctx, server, &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Port{Port: uint32(port)}, Check: true}, nil)
}

// Forward joins local to a port of the server's host, until both have finished. It closes local.
func Forward(ctx context.Context, server Opener, port uint16, local net.Conn) error {
	request := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Port{Port: uint32(port)}}
	err := ask(ctx, server, request, func(stream net.Conn, _ *peerpb.ShareStep) error {
		join(ctx, stream, local)
		return nil
	})
	if err != nil {
		abort(local)
	}
	return err
}
