package broker

import (
	"context"
	"time"

	"github.com/mooring/mooring/internal/codec/registrypb"
	"github.com/mooring/mooring/pkg/wire"
)

// loginLookUpTimeout is well below the default of gateway.register-timeout, which would close a client without an answer.
const loginLookUpTimeout = 3 * time.Second

// A loginRegistry is the auth.Registry of a Broker. It does not wait out a failover, since a client can try again.
type loginRegistry struct{ broker *Broker }

// LookUp implements auth.Registry.
func (r loginRegistry) LookUp(name string) (*registrypb.RegistryEntry, *wire.Failure) {
	ctx, cancel := context.WithTimeout(r.broker.lifetime, loginLookUpTimeout)
	defer cancel()
	return r.broker.directory.Within(ctx).LookUp(name)
}
