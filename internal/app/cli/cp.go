package cli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/client/share"
	"github.com/mooring/mooring/internal/client/transfer"
	"github.com/mooring/mooring/internal/common/name"
)

func cpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp SOURCE TARGET",
		Short: "Copy a file to or from another Agent",
		Long: `Copies one file. One of SOURCE and TARGET is a local path. The other is
NAME:FOLDER/PATH, in a folder that the Agent NAME offers with "mooring serve".
TARGET may be a folder.

The copy gets its final name, replacing any existing file, only after its SHA-256
has been checked. If a copy is interrupted, run the same command to resume it.

Start a local path that contains a colon with ./, and put an Agent's name that
contains one in [brackets].`,
		Example: `  mooring cp camera-1:log/syslog . --as ops-1
  mooring cp firmware.bin camera-1:inbox/ --as ops-1`,
	}
	return clientCommand(cmd, func(ctx context.Context, c *client) error {
		source, target := parseLocation(c.args[0]), parseLocation(c.args[1])
		if (source.agent == "") == (target.agent == "") {
			return usageError("one of SOURCE and TARGET must be local, and the other NAME:FOLDER/PATH")
		}
		if err := name.CheckDestination(source.agent + target.agent); err != nil {
			return withStatus(statusUsage, err)
		}
		if source.agent == "" {
			return c.upload(ctx, source, target)
		}
		return c.download(ctx, source, target)
	})
}

// A location is a path at the named Agent, or a local path if agent is empty.
type location struct{ agent, path string }

func parseLocation(arg string) location {
	if agent, rest, ok := strings.Cut(arg, "]:"); ok && strings.HasPrefix(agent, "[") {
		return location{agent: agent[1:], path: rest}
	}
	agent, rest, ok := strings.Cut(arg, ":")
	if !ok || agent == "" || filepath.IsAbs(arg) || strings.HasPrefix(arg, ".") {
		return location{path: arg}
	}
	return location{agent: agent, path: rest}
}

func (p location) String() string {
	if p.agent == "" {
		return p.path
	}
	return p.agent + ":" + p.path
}

func (c *client) upload(ctx context.Context, source, target location) error {
	file, err := transfer.Open(os.OpenFile, source.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.copy(ctx, source, &target, func(to *peerConn, progress transfer.Progress) (result transfer.Result, err error) {
		target.path, result, err = share.Put(ctx, to, file, target.path, progress)
		return result, err
	})
}

func (c *client) download(ctx context.Context, source, target location) error {
	if target.path == "" {
		return usageError("TARGET is empty; write . for this folder")
	}
	info, err := os.Stat(target.path)
	isFolder := err == nil && info.IsDir()
	if isFolder || os.IsPathSeparator(target.path[len(target.path)-1]) {
		target.path = filepath.Join(target.path, path.Base(source.path))
	}
	resolved, err := filepath.EvalSymlinks(target.path)
	if err != nil {
		resolved = target.path // a new file
	}
	dir, err := os.OpenRoot(filepath.Dir(resolved))
	if err != nil {
		return err
	}
	defer dir.Close()
	return c.copy(ctx, source, &target, func(from *peerConn, progress transfer.Progress) (transfer.Result, error) {
		return share.Get(ctx, from, source.path, transfer.Target{Dir: dir, Name: filepath.Base(resolved)}, progress)
	})
}

// A transferFunc moves one file over a peer connection, and reports its progress.
type transferFunc func(*peerConn, transfer.Progress) (transfer.Result, error)

// copy connects to the other Agent, calls run under a progress bar, and prints the result.
// target is a pointer because an upload learns its final path only while it runs.
func (c *client) copy(ctx context.Context, source location, target *location, run transferFunc) error {
	return c.withPeer(ctx, source.agent+target.agent, func(peer *peerConn) error {
		bar := &copyProgress{out: c.output, peer: peer, stopped: make(chan struct{})}
		result, err := run(peer, bar.set)
		bar.stop()
		if err != nil {
			if ctx.Err() != nil {
				err = errors.New("interrupted")
			}
			if done, size := bar.done.Load(), bar.size.Load(); 0 < done && done < size {
				return fmt.Errorf("%w; run the same command again to go on from about %s", err, byteSize(done))
			}
			return err
		}
		sum := hex.EncodeToString(result.SHA256)
		line := fmt.Sprintf("%v: %s, sha256 %s", target, byteSize(result.Size), sum)
		if result.Resumed > 0 {
			line += ", resumed at " + byteSize(result.Resumed)
		}
		return c.result(map[string]any{
			"from": source.String(), "to": target.String(), "bytes": result.Size, "resumed": result.Resumed,
			"sha256": sum, "path": peer.path().String(),
		}, line)
	})
}
