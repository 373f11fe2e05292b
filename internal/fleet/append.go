package fleet

import (
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/internal/codec/registrypb"
)

const (
	// maxAppendBytes keeps a call within a frame.
	maxAppendBytes = 192 << 10
	// chunkOverhead is about what a chunk takes in a call, beside its name and its records.
	chunkOverhead = 40
)

// append stores a Recorder's round, and returns how many records it has given up on.
// It asks all partitions at once, so that one without an owner delays the others only once.
func (d *Directory) append(chunks []*registrypb.HistoryChunk, trackers []*registrypb.TrackerUpdate) uint64 {
	calls := make(map[int][]*registrypb.HistoryChunks) // by partition
	sizes := make(map[int]int)                         // of each partition's last call
	callFor := func(name string, size int) *registrypb.HistoryChunks {
		partition := d.router.PartitionOf(name)
		sizes[partition] += size
		if len(calls[partition]) == 0 || sizes[partition] > maxAppendBytes {
			calls[partition] = append(calls[partition], new(registrypb.HistoryChunks))
			sizes[partition] = size
		}
		return calls[partition][len(calls[partition])-1]
	}
	for _, chunk := range chunks {
		call := callFor(chunk.Name, len(chunk.Name)+len(chunk.Records)+chunkOverhead)
		call.Chunks = append(call.Chunks, chunk)
	}
	for _, update := range trackers {
		call := callFor(update.Name, proto.Size(update))
		call.Trackers = append(call.Trackers, update)
	}

	var dropped atomic.Uint64
	var storing sync.WaitGroup
	for partition, parts := range calls {
		storing.Go(func() {
			failed := false // Once the partition has failed, the rest would only wait as long again.
			for _, part := range parts {
				if !failed {
					_, failure := d.askPartition(partition, &registrypb.RegistryCall{Verb: &registrypb.RegistryCall_Append{Append: part}})
					failed = failure != nil
				}
				if failed {
					dropped.Add(countRecords(part.Chunks))
				}
			}
		})
	}
	storing.Wait()
	return dropped.Load()
}
