package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
)

// willFlags are the flags by which a command that stays connected leaves a will.
type willFlags struct {
	to, body string
	message  agent.Message
}

func (w *willFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&w.to, "will", "", "Have a message sent to this `DEST` if the command's connection is lost, or it is killed.")
	cmd.Flags().StringVar(&w.body, "will-body", "", "The `text` of that message.")
	cmd.Flags().BoolVar(&w.message.Retain, "will-retain", false, "Make that message its topic's retained value.")
	durationFlag(cmd, &w.message.Delay, "will-delay", "Do not send that message if the name connects again within this time.")
}

// will returns the will that the flags describe, or nil.
func (w *willFlags) will() (*agent.Will, error) {
	if w.to == "" {
		if w.body != "" || w.message.Retain || w.message.Delay != 0 {
			return nil, usageError("the will has no destination; add --will DEST")
		}
		return nil, nil
	}
	if err := name.CheckDestination(w.to); err != nil {
		return nil, withStatus(statusUsage, fmt.Errorf("--will: %w", err))
	}
	w.message.Body = []byte(w.body)
	w.message.Kind = agent.TextBody
	return &agent.Will{To: w.to, Message: &w.message}, nil
}
