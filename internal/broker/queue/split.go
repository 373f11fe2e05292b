package queue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/storepb"
	"github.com/mooring/mooring/internal/common/name"
)

// Split gives each record of an embedded store to the partitions that are to have it,
// and returns how much they hold. Of and count are as for a Share.
func Split(store Store, of func(dest string) int, count int, give func(partition int, w Write) error) (Totals, error) {
	var totals Totals
	topics := make(map[string]string) // by durable subscription
	placeQueue := func(dest string, value []byte) (string, error) {
		var r storepb.QueueRecord
		err := proto.Unmarshal(value, &r)
		totals.Queues++
		if dest == name.DeadLetters {
			totals.Queues--
		} else if r.Topic != "" {
			topics[dest] = r.Topic
		}
		return cmp.Or(r.Topic, dest), err
	}
	type bodyIn struct {
		number    uint64
		partition int
	}
	given := make(map[bodyIn]bool)
	giveRecord := func(partition int, key []byte) error {
		value, err := store.Get(key)
		if err != nil || value == nil {
			return cmp.Or(err, errDamaged)
		}
		return give(partition, Write{Key: key, Value: value})
	}
	placePage := func(number string, value []byte) (string, error) {
		var r storepb.Page
		if err := proto.Unmarshal(value, &r); err != nil {
			return "", err
		}
		dest := cmp.Or(topics[r.Queue], r.Queue)
		hasEnvelopes := false
		for _, item := range r.Entries {
			totals.Messages++
			totals.Bytes += int64(item.Size)
			hasEnvelopes = hasEnvelopes || item.Body == 0
			if place := (bodyIn{item.Body, of(dest)}); item.Body != 0 && !given[place] {
				given[place] = true
				if err := giveRecord(place.partition, numberKey(bodyPrefix, item.Body)); err != nil {
					return "", err
				}
			}
		}
		if !hasEnvelopes {
			return dest, nil
		}
		return dest, giveRecord(of(dest), []byte(messagePrefix+number))
	}
	placeMark := func(series string, _ []byte) (string, error) {
		client, chain, _ := strings.Cut(series, "\x00")
		if chain == CommitChain {
			return client, nil
		}
		return chain, nil
	}
	placeNote := func(terminal string, _ []byte) (string, error) { return terminal, nil }

	for _, kind := range []struct {
		prefix string
		place  func(key string, value []byte) (dest string, err error)
	}{{queuePrefix, placeQueue}, {entryPrefix, placePage}, {markPrefix, placeMark}, {RecordPrefix, placeNote}} {
		var failed error
		err := store.Scan([]byte(kind.prefix), nil, func(key, value []byte) bool {
			dest, err := kind.place(string(key[len(kind.prefix):]), value)
			if err != nil {
				failed = fmt.Errorf("record %q: %w", key, err)
			} else {
				failed = give(of(dest), Write{Key: slices.Clone(key), Value: slices.Clone(value)})
			}
			return failed == nil
		})
		if err = errors.Join(err, failed); err != nil {
			return totals, err
		}
	}
	counter, err := store.Get([]byte(counterKey))
	for partition := 0; partition < count && err == nil && counter != nil; partition++ {
		err = give(partition, Write{Key: []byte(counterKey), Value: counter})
	}
	return totals, err
}

// Unused reports whether a store holds no more than an Engine writes by itself: no
// message, no mailbox, and no trace of a sender or a terminal.
func Unused(store Store) (unused bool, err error) {
	unused = true
	err = store.Scan(nil, nil, func(key, _ []byte) bool {
		dest, isQueue := bytes.CutPrefix(key, []byte(queuePrefix))
		unused = isQueue && !isMailbox(string(dest)) || string(key) == counterKey
		return unused
	})
	return unused, err
}
