// Package outbox keeps an Agent's unsent messages in a file, so that they survive the end of its process.
package outbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/pkg/wire"
)

// The file is a bbolt database with two buckets. Numbers take eight bytes, big-endian.
var (
	// messages maps each message's id to a wire.Envelope with its destination and content.
	messages = []byte("messages")
	// identity has these keys. Its sequence counts the runs of one instance.
	identity    = []byte("identity")
	formatKey   = []byte("format")
	nameKey     = []byte("name")
	instanceKey = []byte("instance")
)

const (
	format = "1"
	// idBits is how many bits of an id one run of a program can use. The bits above count the runs.
	idBits = 40
	// lockTimeout is how long Open waits for another process to let go of the file.
	lockTimeout = time.Second
)

// A Message is one that the gateway has not confirmed yet.
type Message struct {
	ID      uint64
	To      string
	Content []byte // an encoded wire.Content
}

// A File is an open outbox, which no other process can open.
//
// A gateway recognises a resent message by its sender's instance and its id. So a program that finds
// messages in the file must take the Instance that wrote them, and must use only ids above LastID.
type File struct {
	Instance, LastID uint64
	// Run counts the programs that have had this Instance, from 1.
	Run uint32
	db  *bolt.DB
}

// Open opens or creates the outbox of a token name, and returns its messages in order.
// An empty outbox takes the given instance as its own.
func Open(path, tokenName string, instance uint64) (_ *File, unsent []Message, _ error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, nil, fmt.Errorf("the outbox %s is in use; give each running program its own", path)
	} else if err != nil {
		return nil, nil, fmt.Errorf("the outbox %s cannot be opened: %w; name a file in a folder that exists, or move a damaged one away", path, err)
	}
	f := &File{Instance: instance, Run: 1, db: db}
	err = db.Update(func(tx *bolt.Tx) (err error) {
		unsent, err = f.load(tx, tokenName)
		return err
	})
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("the outbox %s: %w", path, err), db.Close())
	}
	return f, unsent, nil
}

// load reads the messages, and starts a new run.
func (f *File) load(tx *bolt.Tx, tokenName string) (unsent []Message, _ error) {
	stored, storedErr := tx.CreateBucketIfNotExists(messages)
	own, ownErr := tx.CreateBucketIfNotExists(identity)
	if err := errors.Join(storedErr, ownErr); err != nil {
		return nil, err
	}
	if found := own.Get(formatKey); found != nil && string(found) != format {
		return nil, fmt.Errorf("it has format %q; run the newer release that wrote it", found)
	}
	err := stored.ForEach(func(key, value []byte) error {
		var envelope wire.Envelope
		if len(key) != 8 || wire.Decode(slices.Clone(value), &envelope) != nil {
			return errors.New("it is damaged; move it away")
		}
		unsent = append(unsent, Message{ID: binary.BigEndian.Uint64(key), To: envelope.To, Content: envelope.Content})
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(unsent) == 0:
		return nil, errors.Join(own.SetSequence(0), own.Put(formatKey, []byte(format)),
			own.Put(nameKey, []byte(tokenName)), own.Put(instanceKey, number(f.Instance)))
	case !bytes.Equal(own.Get(nameKey), []byte(tokenName)) || len(own.Get(instanceKey)) != 8:
		return nil, fmt.Errorf("it holds %d messages of %q; use that name's token, or another file", len(unsent), own.Get(nameKey))
	}
	run, err := own.NextSequence()
	f.Instance = binary.BigEndian.Uint64(own.Get(instanceKey))
	f.LastID = run << idBits
	f.Run = uint32(run) + 1
	return unsent, err
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// Add returns once a message would survive a loss of power.
func (f *File) Add(m Message) error {
	return f.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(messages).Put(number(m.ID), codec.Encode(&wire.Envelope{To: m.To, Content: m.Content}))
	})
}

// Remove deletes the messages with these ids.
func (f *File) Remove(ids []uint64) error {
	return f.db.Update(func(tx *bolt.Tx) (err error) {
		for _, id := range ids {
			err = errors.Join(err, tx.Bucket(messages).Delete(number(id)))
		}
		return err
	})
}

// Close lets another process open the file.
func (f *File) Close() error { return f.db.Close() }
