package partition

import (
	"cmp"
	"errors"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/broker/topic"
	"github.com/mooring/mooring/internal/codec/partitionpb"
	"github.com/mooring/mooring/pkg/wire"
)

// ReadRetained gets a page of one partition's retained values from its owner.
func (q *Queues) ReadRetained(query queue.RetainedQuery) {
	encoded := &partitionpb.RetainedQuery{
		Selector: query.Selector.String(), After: query.After, Since: query.Since, Until: query.Until, Clear: query.Clear, CopyTo: query.CopyTo,
	}
	if query.Topics != nil {
		encoded.Topics = query.Topics.Topics()
		encoded.Grants = query.Topics.Grants()
	}
	req := repeatedCall{call: &partitionpb.Call{Client: query.Client, Verb: &partitionpb.Call_Retained{Retained: encoded}}}
	q.do(func() {
		r := q.routes[query.Partition]
		if query.MayFail {
			req.deadline = time.Now().Add(2 * q.node.Lease) // as in queryQueue
			if refusal := r.refusal(); refusal != nil {
				query.Done(nil, 0, refusal)
				return
			}
		}
		r.ask(req, func(result *partitionpb.Result) {
			query.Done(cmp.Or(result.Page, new(wire.QueuePage)), result.Version, result.Failure)
		})
	})
}

func (s *partitionServer) readRetained(client string, encoded *partitionpb.RetainedQuery, done func(*wire.QueuePage, uint64, *wire.Failure)) {
	query := queue.RetainedQuery{
		Client: client, After: encoded.After, Since: encoded.Since, Until: encoded.Until, Clear: encoded.Clear, CopyTo: encoded.CopyTo, Done: done,
	}
	var topicsErr, selectorErr error
	if len(encoded.Topics) > 0 {
		query.Topics, topicsErr = topic.NewFilter(encoded.Topics, encoded.Grants)
	}
	query.Selector, selectorErr = selector.Compile(encoded.Selector)
	if err := errors.Join(topicsErr, selectorErr); err != nil {
		done(nil, 0, wire.Fail(wire.Code_CODE_INVALID, "%v", err))
		return
	}
	s.engine.ReadRetained(query)
}
