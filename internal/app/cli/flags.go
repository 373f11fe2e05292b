package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/config"
)

// durationFlag adds a flag that parses a duration in the same way as a setting, and refuses a negative one.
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

// countFlag adds --count. If the flag is not given, value is unchanged; 0 means no limit.
func countFlag(cmd *cobra.Command, value *int, help string) {
	numberFlag(cmd, value, "count", help)
}

// numberFlag adds a flag for a whole number from 1.
func numberFlag(cmd *cobra.Command, value *int, name, help string) {
	cmd.Flags().Var((*countValue)(value), name, help)
}

// whereFlag adds --where, which selects terminals.
func whereFlag(cmd *cobra.Command, selector *string, help string) {
	cmd.Flags().StringVar(selector, "where", "", help+" whose labels and state match this `selector`, such as \"site = 'north' AND online\".")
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
