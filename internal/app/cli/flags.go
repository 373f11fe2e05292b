package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
)

// durationFlag adds a flag that reads durations as the settings do, and takes no negative one.
func durationFlag(cmd *cobra.Command, value *time.Duration, name, help string) {
	cmd.Flags().Var((*durationValue)(value), name, help)
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "" // keeps "(default 0s)" out of the help
	}
	return time.Duration(*d).String()
}

func (d *durationValue) Set(s string) error {
	parsed, err := config.ParseDuration(s)
	if parsed < 0 {
		return errors.New("it cannot be negative")
	}
	*d = durationValue(parsed)
	return err
}

// countFlag adds --count. Left out, it stays 0, which means no end.
func countFlag(cmd *cobra.Command, value *int, help string) {
	cmd.Flags().Var((*countValue)(value), "count", help)
}

type countValue int

func (c *countValue) Type() string   { return "number" }
func (c *countValue) String() string { return strconv.Itoa(int(*c)) }

func (c *countValue) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 {
		return errors.New("give a whole number from 1")
	}
	*c = countValue(n)
	return nil
}
