package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

// loadPresence builds the presence table from the store, which has each terminal as it was at its
// last presence event. The table passes later changes to commit, which is Queues.WriteRecord.
func loadPresence(store queue.Store, log *slog.Logger, commit func(*queue.Write, *queue.Message)) (*presence.Table, error) {
	var stored []*wire.Terminal
	err := queue.ReadAll(store, queue.RecordPrefix, func(_, value []byte) error {
		t := new(wire.Terminal)
		stored = append(stored, t)
		return proto.Unmarshal(value, t)
	})
	if err != nil {
		return nil, fmt.Errorf("the store's terminals cannot be read: %w; restore it from a back-up", err)
	}
	table := presence.New(time.Now(), stored, func(t *wire.Terminal) { announce(t, log, commit) })
	table.Save = func(t *wire.Terminal) {
		if record, err := proto.Marshal(t); err == nil { // announce has already logged any encoding error
			commit(recordWrite(t.Name, record), nil)
		}
	}
	table.Delete = func(terminal string) {
		for _, prefix := range []string{queue.TrackerPrefix, queue.RecordPrefix} {
			commit(&queue.Write{Key: []byte(prefix + terminal), Delete: true}, nil)
		}
	}
	return table, nil
}

// A presenceEvent is the JSON body of a message on topic:presence.
type presenceEvent struct {
	Name     string  `json:"name"`
	Online   bool    `json:"online"`
	Sequence uint64  `json:"sequence"`
	Public   string  `json:"public"`
	Kind     string  `json:"kind"`
	Left     *string `json:"left,omitempty"`
}

// announce stores a terminal's record and publishes its presence event. Both happen in one
// commit, so that a crash cannot cause a sequence number to be used twice.
func announce(t *wire.Terminal, log *slog.Logger, commit func(*queue.Write, *queue.Message)) {
	e := presenceEvent{Name: t.Name, Online: t.Online, Sequence: t.Sequence, Public: t.Public, Kind: t.Kind}
	if !t.Online {
		e.Left = &t.Left
	}
	body, jsonErr := json.Marshal(&e)
	record, protoErr := proto.Marshal(t)
	if err := cmp.Or(jsonErr, protoErr); err != nil {
		log.Error("cannot encode a presence event", "name", t.Name, "cause", err)
		return
	}
	start := codec.Content{Type: "presence", Body: body, Kind: wire.BodyKind_BODY_KIND_TEXT}
	content := start.Append(nil)
	for key, value := range map[string]any{"terminal": t.Name, "online": t.Online, "sequence": int64(t.Sequence), "kind": t.Kind} {
		content = codec.AppendProperty(content, key, value)
	}
	// Only an instance's name can be longer than a key, and its end is ASCII, so the cut splits no character.
	content = codec.AppendGroup(content, t.Name[:min(len(t.Name), wire.MaxGroup)])
	id := fmt.Sprintf("%s#%d@%d", t.Name, t.Sequence, t.LastSeen)
	event, _ := queue.NewMessage(name.Gateway, name.Presence, id, content, time.Now()) // cannot fail: content was just encoded
	commit(recordWrite(t.Name, record), event)
}

// recordWrite returns the write that stores a terminal's record. It returns nil for an instance
// name, which is never used again once the instance has gone.
func recordWrite(terminal string, record []byte) *queue.Write {
	if name.IsTemporary(terminal) {
		return nil
	}
	return &queue.Write{Key: []byte(queue.RecordPrefix + terminal), Value: record}
}
