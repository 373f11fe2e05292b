package share

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/codec/peerpb"
)

// An Opener is a connection to a Server, such as an *agent.Peer.
type Opener interface {
	OpenStream(context.Context) (net.Conn, error)
}

// request sends req on a new stream. If the server grants it, use is called with the stream and the
// server's response. The stream is aborted if ctx ends.
func request(ctx context.Context, server Opener, req *peerpb.ShareRequest, use func(net.Conn, *peerpb.ShareStep) error) error {
	stream, err := server.OpenStream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { abort(stream) })()
	var response *peerpb.ShareStep
	err = transfer.Write(stream, req)
	if err == nil {
		response, err = transfer.ReadStep(stream)
	}
	if err == nil && use != nil {
		err = use(stream, response)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Ping makes one round trip.
func Ping(ctx context.Context, server Opener) error {
	return request(ctx, server, &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Ping{Ping: true}}, nil)
}

// Get fetches the file FOLDER/PATH from the server.
func Get(
	ctx context.Context, server Opener, remote string, target transfer.Target, progress transfer.Progress,
) (result transfer.Result, err error) {
	req := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Get{Get: remote}}
	err = request(ctx, server, req, func(stream net.Conn, _ *peerpb.ShareStep) error {
		result, err = transfer.Receive(stream, target, progress)
		if err == nil {
			// Wait for the server to close the stream. That shows that it has read the last step,
			// so the caller may end the connection.
			_, _ = stream.Read(make([]byte, 1))
		}
		return err
	})
	return result, err
}

// Put stores file as FOLDER/PATH on the server, or inside that if it is a folder. It returns the path used.
func Put(
	ctx context.Context, server Opener, file *os.File, remote string, progress transfer.Progress,
) (stored string, result transfer.Result, err error) {
	req := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Put{Put: remote}, Name: filepath.Base(file.Name())}
	err = request(ctx, server, req, func(stream net.Conn, response *peerpb.ShareStep) error {
		stored = response.Path
		result, err = transfer.Send(stream, file, progress)
		return err
	})
	return stored, result, err
}

// CheckPort returns nil if the server offers the port to this caller. It does not connect to it.
func CheckPort(ctx context.Context, server Opener, port uint16) error {
	return request(ctx, server, &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Port{Port: uint32(port)}, Check: true}, nil)
}

// Forward copies bytes between local and a TCP port on the server's host, until both directions have
// finished. It closes local.
func Forward(ctx context.Context, server Opener, port uint16, local net.Conn) error {
	req := &peerpb.ShareRequest{Want: &peerpb.ShareRequest_Port{Port: uint32(port)}}
	err := request(ctx, server, req, func(stream net.Conn, _ *peerpb.ShareStep) error {
		splice(ctx, stream, local)
		return nil
	})
	if err != nil {
		abort(local)
	}
	return err
}
