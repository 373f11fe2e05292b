package server

import (
	"time"

	"github.com/mooring/mooring/internal/app/config"
	"github.com/mooring/mooring/internal/app/console"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/internal/frontend/webhook"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// addWebhooks adds the consumers that post declared subscriptions. They rely on the gateway, so it must be added first.
func (s *Server) addWebhooks() error {
	t, err := s.key.Issue(&wire.Claims{Name: name.Webhook, Server: true, Shared: true}, time.Now())
	if err != nil {
		return err
	}
	poster, err := webhook.New(webhook.Options{
		Declare: s.settings.Queues.Declare,
		Agent: agent.Config{
			Token: t.Text(), Gateways: []string{config.LocalAddress(s.addresses.Gateway)}, NoLogin: true, NoTLS: !s.settings.Gateway.TLS,
		},
		// A message has the same JSON here as in the API and on the command line.
		Encode:  func(m *agent.Message) ([]byte, error) { return text.JSON(console.NewMessageView(m)) },
		Drain:   s.settings.Gateway.Drain,
		Logger:  s.log,
		Metrics: s.metrics,
	})
	if err != nil {
		return err
	}
	s.add(part{run: poster.Run})
	return nil
}
