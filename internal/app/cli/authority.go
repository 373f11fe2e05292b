package cli

import (
	"encoding/pem"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
)

func authorityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "authority",
		GroupID: groupServers,
		Short:   "Print the certificate that STOMP clients and browsers trust",
		Long: `Prints, in PEM, the certificate of the authority that the cluster key gives. It is
no secret, and lasts as long as the key. It needs the key and no server. During a
rotation it prints one for each key.`,
		Example: "  mooring authority > mooring.pem",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, key, err := loadKey(cmd)
			if err != nil {
				return err
			}
			var blocks []byte
			for _, one := range key.All() {
				root, err := one.Authority()
				if err != nil {
					return err
				}
				blocks = append(blocks, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw})...)
			}
			encoded := string(blocks)
			return newOutput(cmd).result(map[string]string{"id": keyID(key), "certificate": encoded}, strings.Split(strings.TrimSpace(encoded), "\n")...)
		},
	}
	config.AddFlags(cmd.Flags(), keySettings...)
	return cmd
}
