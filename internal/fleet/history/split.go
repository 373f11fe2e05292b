package history

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/codec/registrypb"
)

// Split passes each of a store's chunks to give, with the partition of its name. Each partition also gets the segments that its chunks are in.
func Split(store queue.Store, partitionOf func(name string) int, give func(partition int, w queue.Write) error) error {
	sizes := make(map[string]map[int]int64) // by the segment's id, and then by partition
	err := queue.ReadAll(store, queue.ChunkPrefix, func(key, value []byte) error {
		id, name, err := parseChunkKey(key)
		if err != nil {
			return err
		}
		w := queue.Write{Key: append([]byte(queue.ChunkPrefix), key...), Value: slices.Clone(value)}
		if sizes[string(id)] == nil {
			sizes[string(id)] = make(map[int]int64)
		}
		sizes[string(id)][partitionOf(name)] += int64(len(w.Key) + len(w.Value))
		return give(partitionOf(name), w)
	})
	if err != nil {
		return err
	}
	return queue.ReadAll(store, queue.SegmentPrefix, func(id, value []byte) error {
		var s registrypb.HistorySegment
		if err := proto.Unmarshal(value, &s); err != nil {
			return err
		}
		for partition, size := range sizes[string(id)] {
			s.Bytes = size
			part, _ := proto.Marshal(&s) // It has only numbers.
			if err := give(partition, queue.Write{Key: append([]byte(queue.SegmentPrefix), id...), Value: part}); err != nil {
				return err
			}
		}
		return nil
	})
}
