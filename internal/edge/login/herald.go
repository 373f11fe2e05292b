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

// A Gateway hears about sessions. Report is never called twice at once.
type Gateway interface {
	// Report returns when the gateway has applied the report, or ctx has ended.
	Report(ctx context.Context, report *serverpb.SessionReport) (*serverpb.SessionReceipt, error)
}

const (
	reportEvery   = 2 * time.Second
	reportTimeout = 6 * time.Second       // leaves time to try another gateway before the sessions count as over
	firstPause    = 50 * time.Millisecond // after a failure; doubles up to lastPause
	lastPause     = time.Second
	endTimeout    = 500 * time.Millisecond
	warnAfter     = 5 * time.Second
)

var errResend = errors.New("the gateway asks for the full list")

// herald keeps the gateway up to date. Changes that come while a report is under way make up the next.
func (s *Server) herald(ctx context.Context) {
	news, pause, heard := s.sessions.news, firstPause, time.Now()
	warnings := rate.Sometimes{Interval: time.Minute}
	for inStep := false; ctx.Err() == nil; {
		var err error
		if !inStep {
			err = s.reportAll(ctx)
		} else if states, ok := news.take(); ok {
			err = s.report(ctx, &serverpb.SessionReport{Sessions: states})
		} else {
			err = errResend
		}
		wait, wake := reportEvery, news.wake
		inStep = err == nil
		if inStep {
			pause, heard = firstPause, time.Now()
		} else {
			wait, wake, pause = pause, nil, min(2*pause, lastPause)
			if ctx.Err() == nil && time.Since(heard) > warnAfter {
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

// reportEnd sends an empty list, if the gateway is there to take it quickly.
func (s *Server) reportEnd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	if err := s.reportAll(ctx); err != nil {
		s.log.Debug("the gateway was not told that this server's sessions are over", "err", err)
	}
}

func (s *Server) report(ctx context.Context, report *serverpb.SessionReport) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	report.Server, report.Run, report.Total = s.address, s.run, uint64(s.sessions.count())
	report.Revocations = s.following.next
	report.Counts = &wire.Counts{
		Time: time.Now().UnixMilli(), Logins: meter.Sum(s.metrics.logins), Heartbeats: meter.Sum(s.metrics.heartbeats),
		Retries: meter.Sum(s.metrics.retried[:]...),
	}
	receipt, err := s.gateway.Report(ctx, report)
	if err != nil {
		s.metrics.reportFailures.Inc()
		return err
	}
	s.learn(receipt.GetRevocations())
	if receipt.GetResend() {
		return errResend
	}
	return nil
}
