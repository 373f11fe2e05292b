//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// These are the files of Debian's package activemq.
const (
	activeMQHome    = "/usr/share/activemq"
	activeMQOptions = activeMQHome + "/activemq-options"
	activeMQConfig  = "/etc/activemq/instances-available/main/activemq.xml"
	// activeMQAddress is the listener in that configuration.
	activeMQAddress = "127.0.0.1:61616"
)

// localNamesOnly keeps a JVM from waiting for a name server when ActiveMQ looks up its own host.
const localNamesOnly = "-Djdk.net.hosts.file=/etc/hosts"

// startActiveMQ runs Debian's ActiveMQ with the package's own configuration and JVM options, and so with
// KahaDB. Only the port and the folder differ. The package's start script would switch users and detach.
func (r *round) startActiveMQ(ctx context.Context) (_ processes, address string, _ error) {
	if err := needFiles("activemq", activeMQOptions, activeMQConfig); err != nil {
		return nil, "", err
	}
	config, err := os.ReadFile(activeMQConfig)
	if err != nil {
		return nil, "", err
	}
	if !bytes.Contains(config, []byte(activeMQAddress)) {
		return nil, "", fmt.Errorf("%s does not listen on %s; restore the package's file", activeMQConfig, activeMQAddress)
	}
	free, err := freeAddresses(1)
	if err != nil {
		return nil, "", err
	}
	config = bytes.ReplaceAll(config, []byte(activeMQAddress), []byte(free[0]))
	if err := os.WriteFile(filepath.Join(r.dir, "activemq.xml"), config, 0o600); err != nil {
		return nil, "", err
	}
	p, err := r.start(exec.Command("sh", "-c", `. "$0" && exec java $ACTIVEMQ_OPTS "$@" >&2`, activeMQOptions,
		localNamesOnly, "-Djava.awt.headless=true", "-Dactivemq.home="+activeMQHome, "-Dactivemq.base="+r.dir,
		"-jar", activeMQHome+"/bin/activemq.jar", "start", "xbean:file:activemq.xml"))
	if err != nil {
		return nil, "", err
	}
	return processes{p}, free[0], awaitListener(ctx, free[0])
}

// needFiles returns the error that skips a side, unless all these files of a Debian package exist.
func needFiles(debianPackage string, paths ...string) error {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w: %s; install Debian's %s", exec.ErrNotFound, path, debianPackage)
		}
	}
	return nil
}
