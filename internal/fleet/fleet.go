package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/fleet/presence"
	"github.com/mooring/mooring/pkg/wire"
)

// LoadPresence reads what was known of each terminal when its last presence event was
// published. It gives later events to note, which is the Note of the store's Engine.
func LoadPresence(store queue.Store, log *slog.Logger, note func(*queue.Write, *queue.Message)) (*presence.Table, error) {
	var stored []*wire.Terminal
	err := queue.ReadAll(store, queue.RecordPrefix, func(_, value []byte) error {
		t := new(wire.Terminal)
		stored = append(stored, t)
		return proto.Unmarshal(value, t)
	})
	if err != nil {
		return nil, fmt.Errorf("the store's terminals cannot be read: %w; restore it from a back-up", err)
	}
	fleet := presence.New(time.Now(), stored, func(t *wire.Terminal) { announce(t, log, note) })
	save := func(t *wire.Terminal) {
		if record, err := proto.Marshal(t); err == nil { // or else announce has complained
			note(noteOf(t.Name, record), nil)
		}
	}
	fleet.Rekeyed, fleet.SharedChanged = save, save
	return fleet, nil
}

type presenceEvent struct {
	Name     string  `json:"name"`
	Online   bool    `json:"online"`
	Sequence uint64  `json:"sequence"`
	Public   string  `json:"public"`
	Kind     string  `json:"kind"`
	Left     *string `json:"left,omitempty"`
}

// announce stores a terminal and publishes its presence in one commit, so that no
// number is used twice.
func announce(t *wire.Terminal, log *slog.Logger, note func(*queue.Write, *queue.Message)) {
	e := presenceEvent{Name: t.Name, Online: t.Online, Sequence: t.Sequence, Public: t.Public, Kind: t.Kind}
	if !t.Online {
		e.Left = &t.Left
	}
	body, err1 := json.Marshal(&e)
	content, err2 := proto.Marshal(&wire.Content{
		Type: "presence", Body: body, BodyKind: wire.BodyKind_BODY_KIND_TEXT,
		Properties: map[string]*wire.Value{
			"terminal": {Kind: &wire.Value_Text{Text: t.Name}},
			"online":   {Kind: &wire.Value_Flag{Flag: t.Online}},
			"sequence": {Kind: &wire.Value_Integer{Integer: int64(t.Sequence)}},
			"kind":     {Kind: &wire.Value_Text{Text: t.Kind}},
		},
	})
	record, err3 := proto.Marshal(t)
	if err := cmp.Or(err1, err2, err3); err != nil {
		log.Error("cannot encode a presence event", "name", t.Name, "cause", err)
		return
	}
	id := fmt.Sprintf("%s#%d@%d", t.Name, t.Sequence, t.LastSeen)
	event, _ := queue.NewMessage(name.Gateway, name.Presence, id, content, time.Now()) // well formed
	note(noteOf(t.Name, record), event)
}

// noteOf returns nil for a name that is not worth storing.
func noteOf(who string, record []byte) *queue.Write {
	if name.IsTemporary(who) {
		return nil
	}
	return &queue.Write{Key: []byte(queue.RecordPrefix + who), Value: record}
}
