// Package fleet records who the terminals are: their presence, the registry with its labels and
// credentials, their enrolment, and their history.
//
// All of that is stored by name, in the partition that has the name's mailbox. A single gateway has one partition.
//
//   - A [Partition] runs on the gateway that owns it. It loads the store, and answers calls.
//   - A [Directory] runs on every gateway. It takes each call to the owner of its name's partition.
//   - A [Recorder] runs on every gateway too. It collects positions and audit records, and has the Directory append them.
//
// These packages are below this one:
//
//   - presence is the in-memory table of names, with their state and labels. It answers `mooring who`.
//   - history is the append-only log of each name.
//   - geofence reads fences, and tells when a tracker crosses one.
//   - label has the rules for labels.
//   - sheet reads and writes the fleet and its history as files.
package fleet
