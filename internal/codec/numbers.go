package codec

import "google.golang.org/protobuf/encoding/protowire"

// These are all the field numbers that the project copies by hand from proto/mooring/v1/frame.proto.
// A test checks each against the generated descriptors. All that are written by hand are under 16, so each tag takes one byte.
const (
	envelopeTo           protowire.Number = 1
	envelopeFrom         protowire.Number = 2
	envelopeID           protowire.Number = 3
	envelopeSubscription protowire.Number = 4
	envelopePrevious     protowire.Number = 5
	envelopeTimeout      protowire.Number = 6
	envelopeFailure      protowire.Number = 7
	envelopeMessageID    protowire.Number = 8
	envelopeContent      protowire.Number = 15

	contentType       protowire.Number = 1
	contentBody       protowire.Number = 2
	contentBodyKind   protowire.Number = 3
	contentProperties protowire.Number = 4
	contentReplyTo    protowire.Number = 6
	contentGroup      protowire.Number = 11
	contentQos        protowire.Number = 17

	// These are the fields of an entry in any protobuf map.
	entryKey   protowire.Number = 1
	entryValue protowire.Number = 2

	valueText    protowire.Number = 1
	valueInteger protowire.Number = 2
	valueReal    protowire.Number = 3
	valueFlag    protowire.Number = 4

	answerID protowire.Number = 1
)
