package agent_test

import (
	"context"
	"log"
	"os"

	"github.com/mooring/mooring/pkg/agent"
)

func Example() {
	a, err := agent.Connect(context.Background(), agent.Config{
		Server: "127.0.0.1", Token: os.Getenv("MOORING_TOKEN"),
		Handlers: map[string]agent.Handler{"*": func(_ context.Context, m *agent.Message) (*agent.Message, error) {
			return agent.Text("hello, " + m.From), nil
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	<-a.Done()
}
