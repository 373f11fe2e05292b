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

// Split passes each record of a single gateway's store to give, with the partition that is to have it,
// and returns how much the store holds. `mooring migrate` uses it to move a store into a cluster.
// The arguments partitionOf and partitions are as Of and Partitions in PartitionOptions.
func Split(store Store, partitionOf func(dest string) int, partitions int, give func(partition int, w Write) error) (Totals, error) {
	s := &splitter{
		store:       store,
		partitionOf: partitionOf,
		partitions:  partitions,
		give:        give,
		topics:      make(map[string]string),
		givenBodies: make(map[bodyInPartition]bool),
	}
	// Each function returns the destination in whose partition a record belongs. The queues
	// come first, because a page of a durable subscription follows that subscription's topic.
	for _, kind := range []struct {
		prefix      string
		destination func(key string, value []byte) (string, error)
	}{
		{queuePrefix, s.queueDestination},
		{entryPrefix, s.pageDestination},
		{dedupPrefix, dedupDestination},
		{retainedPrefix, keyIsDestination},
		{valuePrefix, s.valueDestination},
		{willPrefix, keyIsDestination},
		{sessionPrefix, s.sessionDestination},
		{packetIDPrefix, packetIDDestination},
		{RecordPrefix, keyIsDestination},
	} {
		var visitErr error
		err := store.Scan([]byte(kind.prefix), nil, func(key, value []byte) bool {
			dest, err := kind.destination(string(key[len(kind.prefix):]), value)
			if err != nil {
				visitErr = fmt.Errorf("record %q: %w", key, err)
			} else {
				visitErr = give(partitionOf(dest), Write{Key: slices.Clone(key), Value: slices.Clone(value)})
			}
			return visitErr == nil
		})
		if err := errors.Join(err, visitErr); err != nil {
			return s.totals, err
		}
	}
	// Every partition continues from the store's counter.
	counter, err := store.Get([]byte(counterKey))
	for partition := 0; partition < partitions && err == nil && counter != nil; partition++ {
		err = give(partition, Write{Key: []byte(counterKey), Value: counter})
	}
	return s.totals, err
}

// A splitter is the state of one call of Split.
type splitter struct {
	store       Store
	partitionOf func(dest string) int
	partitions  int
	give        func(partition int, w Write) error
	totals      Totals
	topics      map[string]string // by durable subscription
	givenBodies map[bodyInPartition]bool
}

type bodyInPartition struct {
	number    uint64
	partition int
}

// queueDestination also gives the other partitions their replicas of a subscription that spans them.
func (s *splitter) queueDestination(dest string, value []byte) (string, error) {
	var record storepb.QueueRecord
	err := proto.Unmarshal(value, &record)
	if dest != name.DeadLetters && !name.IsSessionQueue(dest) {
		s.totals.Queues++
	}
	if record.Topic != "" {
		s.topics[dest] = record.Topic
	}
	for partition := 0; partition < s.partitions && len(record.Topics) > 0 && err == nil; partition++ {
		if partition != s.partitionOf(dest) && needsReplica(dest, record.Topics, partition, s.partitionOf) {
			err = s.give(partition, Write{Key: []byte(replicaPrefix + dest), Value: slices.Clone(value)})
		}
	}
	return cmp.Or(record.Topic, dest), err
}

func (s *splitter) valueDestination(topic string, _ []byte) (string, error) {
	s.totals.Retained++
	return topic, nil
}

func (s *splitter) sessionDestination(client string, _ []byte) (string, error) {
	s.totals.Sessions++
	return client, nil
}

func packetIDDestination(key string, _ []byte) (string, error) {
	client, _, err := parsePacketIDKey(key)
	return client, err
}

func keyIsDestination(key string, _ []byte) (string, error) { return key, nil }

// pageDestination also gives the page's partition the envelopes and the shared bodies that the page refers to.
func (s *splitter) pageDestination(number string, value []byte) (string, error) {
	var record storepb.Page
	if err := proto.Unmarshal(value, &record); err != nil {
		return "", err
	}
	dest := cmp.Or(s.topics[record.Queue], record.Queue)
	partition := s.partitionOf(dest)
	hasEnvelopes := false
	for _, item := range record.Entries {
		s.totals.Messages++
		s.totals.Bytes += int64(item.Size)
		body := bodyInPartition{number: item.Body, partition: partition}
		if item.Body == 0 {
			hasEnvelopes = true
		} else if !s.givenBodies[body] {
			s.givenBodies[body] = true
			if err := s.giveRecord(partition, numberKey(bodyPrefix, item.Body)); err != nil {
				return "", err
			}
		}
	}
	if !hasEnvelopes {
		return dest, nil
	}
	return dest, s.giveRecord(partition, []byte(messagePrefix+number))
}

// giveRecord reads a record that must exist, and gives it to a partition.
func (s *splitter) giveRecord(partition int, key []byte) error {
	value, err := s.store.Get(key)
	if err != nil || value == nil {
		return cmp.Or(err, errDamaged)
	}
	return s.give(partition, Write{Key: key, Value: value})
}

// dedupDestination puts the record of a client's transactions with the client, and that of its sends with their destination.
func dedupDestination(key string, _ []byte) (string, error) {
	issuer, chain, _ := strings.Cut(key, "\x00")
	if chain == CommitChain {
		return clientOf(issuer), nil
	}
	return chain, nil
}

// Unused reports whether a store holds no more than an Engine writes by itself: no
// message, no mailbox, and no trace of a sender or a terminal.
func Unused(store Store) (unused bool, err error) {
	unused = true
	err = store.Scan(nil, nil, func(key, _ []byte) bool {
		dest, isQueue := bytes.CutPrefix(key, []byte(queuePrefix))
		unused = isQueue && !isMailbox(string(dest)) || string(key) == counterKey || isDeclarationRecord(key)
		return unused
	})
	return unused, err
}

// isDeclarationRecord reports whether a declared pattern alone can have caused a record: a replica, or its passage through an outbox.
func isDeclarationRecord(key []byte) bool {
	return slices.ContainsFunc([]string{replicaPrefix, outboxPrefix, receivedPrefix}, func(prefix string) bool { return bytes.HasPrefix(key, []byte(prefix)) })
}
