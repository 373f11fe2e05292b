package cli

import (
	"encoding/pem"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
)

func authorityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "authority",
		Short: "Print the certificate that MQTT, STOMP and Java clients and browsers trust",
		Long: `Prints the certificate of the cluster's certificate authority, in PEM format.
The certificate is derived from the cluster key, is not secret, and stays valid
as long as the key does. During a key rotation there is one for each key.

It needs the cluster key, but no running server.`,
		Example: "  mooring authority > mooring.pem",
		Args:    checkArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, key, err := loadKey(cmd)
			if err != nil {
				return err
			}
			var blocks []byte
			for _, one := range key.All() {
				root, err := one.CACertificate()
				if err != nil {
					return err
				}
				blocks = append(blocks, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw})...)
			}
			encoded := string(blocks)
			lines := strings.Split(strings.TrimSpace(encoded), "\n")
			return newOutput(cmd).result(map[string]string{"id": keyID(key), "certificate": encoded}, lines...)
		},
	}
	config.AddFlags(cmd.Flags(), keySettings...)
	return cmd
}
