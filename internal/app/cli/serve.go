package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/client/share"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

func serveCommand() *cobra.Command {
	var o serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer folders and local ports to other Agents",
		Long: `Offers folders to "mooring cp", and TCP ports on this host's loopback to
"mooring forward". Only the callers that --allow names may use them. It offers
nothing else, but answers pings from anyone. It prints a line for each use.

Callers refer to a folder by its LABEL, which defaults to the last part of its
path. They cannot leave the folder, even through a symbolic link.`,
		Example: `  mooring serve --as camera-1 --allow 'ops-*' --read /var/log --write inbox=/srv/updates --port 22
  mooring cp --as ops-1 camera-1:log/syslog .`,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.allow, "allow", nil, "The `NAME` of an allowed caller, in which * matches any text. May be repeated.")
	flags.StringArrayVar(&o.read, "read", nil, "A folder to offer for reading, as `[LABEL=]PATH`. May be repeated.")
	flags.StringArrayVar(&o.write, "write", nil, "A folder to offer for reading and writing, as `[LABEL=]PATH`. May be repeated.")
	flags.StringSliceVar(&o.ports, "port", nil, "A local TCP `PORT` to offer. May be repeated.")
	flags.StringVar(&o.maxSize, "max-size", "16GiB", "The `SIZE` of the largest file to accept.")
	return clientCommand(cmd, o.run)
}

// serveFlags holds the flags of serve.
type serveFlags struct {
	allow, read, write, ports []string
	maxSize                   string
}

func (o *serveFlags) run(ctx context.Context, c *client) error {
	server := &share.Server{Folders: make(map[string]share.Folder), Report: c.printServeEvent}
	defer func() {
		for _, folder := range server.Folders {
			folder.Root.Close()
		}
	}()
	if err := o.configure(server); err != nil {
		return withStatus(statusUsage, err)
	}
	a, err := c.connect(ctx, agent.Config{})
	if err != nil {
		return err
	}
	defer a.Close()
	stop, err := server.Start(a)
	if err != nil {
		return err
	}
	defer stop()
	c.notice("ready: serving as %s: %s", a.Name(), describeOffer(server))
	select {
	case <-a.Done():
		return a.Status().Err
	case <-ctx.Done():
		return nil
	}
}

// configure checks the flags and applies them to server. The caller closes the folders that it opens, also after an error.
func (o *serveFlags) configure(server *share.Server) (err error) {
	if len(o.allow) == 0 && len(o.read)+len(o.write)+len(o.ports) > 0 {
		return usageError("nobody may use what is offered; add --allow NAME, " +
			"or --allow '*' for every Agent that may send to this one")
	}
	for _, pattern := range o.allow {
		if err := name.CheckPattern(pattern); err != nil {
			return fmt.Errorf("--allow: %w", err)
		}
	}
	server.Allow = o.allow
	server.MaxSize, err = config.ParseSize(o.maxSize)
	if err != nil {
		return fmt.Errorf("--max-size: %w", err)
	} else if server.MaxSize < 1 {
		return usageError("--max-size %s would take no file; give a size such as 100MiB", o.maxSize)
	}
	for _, text := range o.ports {
		port, err := parsePort(text)
		if err != nil {
			return fmt.Errorf("--port: %w", err)
		}
		server.Ports = append(server.Ports, port)
	}
	for i, given := range slices.Concat(o.read, o.write) {
		if err := addFolder(server.Folders, given, i >= len(o.read)); err != nil {
			return err
		}
	}
	return nil
}

// addFolder opens the folder that a --read or --write flag gives as [LABEL=]PATH, and adds it to folders.
func addFolder(folders map[string]share.Folder, given string, writable bool) error {
	label, dir, labelled := strings.Cut(given, "=")
	if !labelled || strings.ContainsAny(label, `/\`) { // the = is part of a path
		absolute, err := filepath.Abs(given)
		if err != nil {
			return err
		}
		label, dir = filepath.Base(absolute), given
	}
	if dir == "" {
		return fmt.Errorf("%q names no folder; give its path", given)
	}
	if _, taken := folders[label]; taken || !filepath.IsLocal(label) || label == "." {
		return fmt.Errorf("%s needs a label of its own; offer it as LABEL=%[1]s", dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("cannot offer a folder: %w", err)
	}
	folders[label] = share.Folder{Root: root, Writable: writable}
	return nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, usageError("%q is not a port; give a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

func describeOffer(server *share.Server) string {
	var parts []string
	for _, label := range slices.Sorted(maps.Keys(server.Folders)) {
		if server.Folders[label].Writable {
			parts = append(parts, label+"/ (read, write)")
		} else {
			parts = append(parts, label+"/ (read)")
		}
	}
	for _, port := range server.Ports {
		parts = append(parts, fmt.Sprint("port ", port))
	}
	if len(parts) == 0 {
		return "pings only"
	}
	return strings.Join(parts, ", ") + ", to " + strings.Join(server.Allow, ", ")
}

// printServeEvent prints one use of a folder or a port.
func (c *client) printServeEvent(e share.Event) {
	r := struct {
		From   string `json:"from"`
		Action string `json:"action"`
		Target string `json:"target"`
		Error  string `json:"error,omitempty"`
	}{From: e.Caller, Action: e.Action, Target: e.Target}
	outcome := "done"
	if e.Err != nil {
		r.Error = e.Err.Error()
		outcome = r.Error
	}
	_ = c.result(r, fmt.Sprintf("%s: %s %s: %s", r.From, r.Action, r.Target, outcome))
}
