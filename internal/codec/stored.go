package codec

import "google.golang.org/protobuf/encoding/protowire"

// storedContentField is the number of Envelope.content, which the queues append to an envelope that they store.
const storedContentField protowire.Number = 15

// SizeEnvelopeContent returns how many bytes AppendEnvelopeContent adds for a content of the given length.
func SizeEnvelopeContent(length int) int {
	return protowire.SizeTag(storedContentField) + protowire.SizeBytes(length)
}

// AppendEnvelopeContent sets the content of an encoded wire.Envelope. The result ends with the bytes of content.
func AppendEnvelopeContent(envelope, content []byte) []byte {
	envelope = protowire.AppendTag(envelope, storedContentField, protowire.BytesType)
	return protowire.AppendBytes(envelope, content)
}
