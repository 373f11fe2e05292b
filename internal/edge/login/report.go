package login

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/mooring/mooring/internal/codec/serverpb"
	"github.com/mooring/mooring/internal/common/meter"
	"github.com/mooring/mooring/pkg/wire"
)

// A Gateway receives the server's reports of sessions. Calls of Report do not overlap.
type Gateway interface {
	// Report returns when the gateway has applied the report, or ctx has ended.
	Report(ctx context.Context, report *serverpb.SessionReport) (*serverpb.SessionReceipt, error)
}

const (
	reportEvery   = 2 * time.Second       // even without changes, to show that the server is alive
	reportTimeout = 6 * time.Second       // leaves time to try another gateway before the sessions count as over
	firstBackoff  = 50 * time.Millisecond // after a failure; doubles up to maxBackoff
	maxBackoff    = time.Second
	endTimeout    = 500 * time.Millisecond // for the last report, when the server stops
	warnAfter     = 5 * time.Second        // of failures, before they are logged
)

var errResend = errors.New("the gateway asks for the full list")

// reportLoop keeps the gateway's list of this server's sessions up to date. It sends the full
// list at the start and after any failure, and otherwise only the changes. Changes that happen
// while one report is under way go into the next.
func (s *Server) reportLoop(ctx context.Context) {
	changes := s.sessions.changeLog
	backoff := firstBackoff
	lastHeard := time.Now()
	warnings := rate.Sometimes{Interval: time.Minute}
	for inSync := false; ctx.Err() == nil; {
		var err error
		if !inSync {
			err = s.reportAll(ctx)
		} else if states, ok := changes.take(); ok {
			err = s.report(ctx, &serverpb.SessionReport{Sessions: states})
		} else {
			err = errResend
		}
		wait, wake := reportEvery, changes.wake
		inSync = err == nil
		if inSync {
			backoff = firstBackoff
			lastHeard = time.Now()
		} else {
			wait, wake = backoff, nil // new changes do not cut the backoff short
			backoff = min(2*backoff, maxBackoff)
			if ctx.Err() == nil && time.Since(lastHeard) > warnAfter {
				warnings.Do(func() { s.log.Warn("cannot report sessions to a gateway; logins go on", "err", err) })
			}
		}
		select {
		case <-wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// reportAll sends the full list of sessions, a page at a time.
func (s *Server) reportAll(ctx context.Context) error {
	page := &serverpb.SessionReport{Restart: true}
	for row := range s.sessions.restart() {
		page.Sessions = append(page.Sessions, change{row: row}.state())
		if len(page.Sessions) == pageSize {
			// Until its last page the gateway has no full list, and may say so.
			if err := s.report(ctx, page); err != nil && !errors.Is(err, errResend) {
				return err
			}
			page = new(serverpb.SessionReport)
		}
	}
	page.Complete = true
	return s.report(ctx, page)
}

// reportEnd tells the gateway that a stopped server has no sessions left, if it answers quickly.
func (s *Server) reportEnd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	if err := s.reportAll(ctx); err != nil {
		s.log.Debug("the gateway was not told that this server's sessions are over", "err", err)
	}
}

// report sends one report, and applies the revocations that come back in its receipt.
func (s *Server) report(ctx context.Context, report *serverpb.SessionReport) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	report.Server = s.address
	report.Run = s.run
	report.Total = uint64(s.sessions.count())
	report.Revocations = s.revocationCursor
	report.Counts = &wire.Counts{
		Time:       time.Now().UnixMilli(),
		Logins:     meter.Sum(s.metrics.logins),
		Heartbeats: meter.Sum(s.metrics.heartbeats),
		Retries:    meter.Sum(s.metrics.retried[:]...),
	}
	receipt, err := s.gateway.Report(ctx, report)
	if err != nil {
		s.metrics.reportFailures.Inc()
		return err
	}
	s.applyRevocations(receipt.GetRevocations())
	if receipt.GetResend() {
		return errResend
	}
	return nil
}
