//go:build linux

// Bench measures Mooring and, under the same load, its peers: NATS, coturn, mosquitto and ActiveMQ.
// Every server is a separate process on loopback, started afresh for each round. Most clients
// run in this process. docs/performance.md gives the method and the figures.
//
// A trial (cases.go) is one workload. It runs for several rounds on each side, where a side is
// Mooring or a peer. Each round yields named figures, and a case reports the median of one figure.
//
//	go run ./bench --quick --case notify-rate
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	cases    []string
	json     bool
	quick    bool
	rounds   int
	length   time.Duration
	oursOnly bool
	profiles string
	window   int
	scale    float64
	set      []string
}

func main() {
	runRole()
	log.SetFlags(0)
	var o options
	pflag.StringSliceVar(&o.cases, "case", nil, "The cases to run, by `NAME`; * is a wildcard. Without any, the default run.")
	pflag.BoolVar(&o.json, "json", false, "Print one JSON object for each case.")
	pflag.IntVar(&o.rounds, "rounds", 0, "Rounds for each side. By default 5, but 1 for a case that takes minutes.")
	pflag.DurationVar(&o.length, "length", 0, "The measured time of a round. By default 2s, but more for idle connections, fleets and Java.")
	pflag.BoolVar(&o.oursOnly, "ours", false, "Measure only Mooring, and leave out the peers.")
	pflag.StringVar(&o.profiles, "profile", "", "Write CPU and heap profiles of Mooring's server and of the clients into `DIR`.")
	pflag.IntVar(&o.window, "window", 1024, "Notifications in flight from each sender, on every side.")
	pflag.Float64Var(&o.scale, "scale", 1, "Multiply the numbers of connections, login sessions and queues.")
	pflag.StringArrayVar(&o.set, "set", nil, "Give Mooring's servers a setting, as `KEY=VALUE`. Repeat it for more.")
	pflag.BoolVar(&o.quick, "quick", false, "Run fewer rounds, and run a case that takes minutes at a tenth of its size.")
	list := pflag.Bool("list", false, "List the cases.")
	docs := pflag.String("draw", "", "Measure nothing: turn --json output, on standard input, into the chart and tables in `DIR`.")
	pflag.Parse()

	var err error
	switch {
	case pflag.NArg() > 0:
		err = fmt.Errorf("%q is not a flag; name a case with --case", pflag.Arg(0))
	case o.rounds < 0, o.length < 0, o.scale <= 0, o.window < batches:
		err = fmt.Errorf("--rounds, --length and --scale must be above zero, and --window at least %d", batches)
	case *list:
		err = listCases(os.Stdout)
	case *docs != "":
		err = draw(os.Stdin, *docs)
	default:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = errors.Join(run(ctx, o, os.Stdout), ctx.Err())
		stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}
