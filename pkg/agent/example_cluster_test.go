package agent_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/server"
	"github.com/mooring/mooring/pkg/wire"
)

// A cluster is a balancer, a login server and a gateway in this process, for the examples.
// Outside them, `mooring up` runs the servers and `mooring token NAME` makes the tokens.
type cluster struct {
	address string // the balancer's
	key     *token.Key
	agents  []*agent.Agent
	stop    func() // closes the Agents, stops the servers and removes their data
}

// startCluster starts the servers on free loopback ports.
func startCluster() *cluster {
	data, err := os.MkdirTemp("", "mooring-example")
	check(err)
	c := &cluster{key: token.NewKey()}
	settings := server.DefaultSettings()
	settings.Data = data
	settings.Key = c.key.Text()
	settings.Queues.DiskReserve = 1 << 20
	settings.HTTP.Listen = "0"
	settings.Balancer.Port, settings.Login.Port, settings.Gateway.Port = 0, 0, 0
	s, err := server.New(settings, server.All, nil)
	check(err)

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	c.address = s.Addresses().Balancer.String()
	c.stop = func() {
		for _, a := range c.agents {
			a.Close()
		}
		cancel()
		check(<-ended)
		check(os.RemoveAll(data))
	}
	return c
}

// token returns a new token for the name.
func (c *cluster) token(name string) string {
	issued, err := c.key.Issue(&wire.Claims{Name: name}, time.Now())
	check(err)
	return issued.Text()
}

// connect returns an Agent that has the name and no handlers.
func (c *cluster) connect(ctx context.Context, name string) *agent.Agent {
	a, err := agent.Connect(ctx, agent.Config{Server: c.address, Token: c.token(name)})
	check(err)
	c.agents = append(c.agents, a)
	return a
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
