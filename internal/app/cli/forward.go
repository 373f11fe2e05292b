package cli

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/client/peer"
	"github.com/mooring/mooring/internal/client/share"
)

func forwardCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "forward NAME PORT",
		Short: "Forward a local TCP port to a port on another Agent's host",
		Long: `Listens on this host, prints the address, and forwards each connection to a PORT
that the Agent NAME offers with "mooring serve". Anyone who can reach the address
acts with this Agent's rights, so it is on loopback unless --listen names a host.`,
		Example: `  mooring forward camera-1 22 --listen 2222 --as ops-1
  ssh -p 2222 localhost`,
		Args: checkDestinationArgs,
	}
	cmd.Flags().StringVar(&listen, "listen", "0", "Where to listen, as `[HOST:]PORT`. Port 0 means any free port.")
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		port, err := parsePort(c.args[1])
		if err != nil {
			return err
		}
		if !strings.Contains(listen, ":") || strings.LastIndex(listen, ":") == 0 {
			listen = "127.0.0.1:" + strings.TrimPrefix(listen, ":")
		}
		address, err := net.ResolveTCPAddr("tcp", listen)
		if err != nil {
			return usageError("--listen: %w; give PORT or HOST:PORT", err)
		}
		listener, err := net.ListenTCP("tcp", address)
		if err != nil {
			return fmt.Errorf("%w; choose another --listen", err)
		}
		defer listener.Close()
		return c.withPeer(ctx, c.args[0], func(to *peerConn) error { return c.forward(ctx, listener, to, port) })
	})
}

// forward accepts connections and forwards each to the peer's port, until ctx or the Agent ends.
func (c *client) forward(ctx context.Context, listener net.Listener, to *peerConn, port uint16) error {
	if err := share.CheckPort(ctx, to, port); err != nil {
		return err
	}
	here := listener.Addr().String()
	if err := c.result(map[string]any{"listen": here, "name": to.name, "port": port}, here); err != nil {
		return err
	}
	c.notice("ready: %s leads to port %d of %s", here, port, to.name)

	var forwarders sync.WaitGroup
	defer forwarders.Wait()
	running, stop := context.WithCancelCause(ctx)
	context.AfterFunc(running, func() { listener.Close() })
	forwarders.Go(func() {
		select {
		case <-to.agent.Done():
			stop(to.agent.Status().Err)
		case <-running.Done():
		}
	})
	slots := make(chan struct{}, peer.MaxStreams)
	for running.Err() == nil {
		local, err := listener.Accept()
		if err != nil {
			stop(err)
			break
		}
		select {
		case slots <- struct{}{}:
		default:
			c.notice("turned away %v: %d connections are open, which is the limit", local.RemoteAddr(), cap(slots))
			local.Close()
			continue
		}
		forwarders.Go(func() {
			defer func() { <-slots }()
			if err := share.Forward(running, to, port, local); err != nil && running.Err() == nil {
				c.notice("turned away %v: %v", local.RemoteAddr(), err)
			}
		})
	}
	stop(nil)
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}
