version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt:
      - module=github.com/mooring/mooring
      # The go_package line of a released .proto file may not change, so the internal ones get their folders here.
      - Mmooring/partition/v1/partition.proto=github.com/mooring/mooring/internal/codec/partitionpb;partitionpb
      - Mmooring/v1/mesh.proto=github.com/mooring/mooring/internal/codec/meshpb;meshpb
      - Mmooring/v1/outbox.proto=github.com/mooring/mooring/internal/codec/storepb;storepb
      - Mmooring/v1/peer.proto=github.com/mooring/mooring/internal/codec/peerpb;peerpb
      - Mmooring/v1/servers.proto=github.com/mooring/mooring/internal/codec/serverpb;serverpb
      - Mmooring/v1/store.proto=github.com/mooring/mooring/internal/codec/storepb;storepb
