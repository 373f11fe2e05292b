package teltonika

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/mooring/mooring/pkg/device"
)

// Over TCP, a tracker sends a login, packets, and single bytes that keep the connection alive.
// Over UDP, it sends only datagrams. Packets and datagrams carry the same payload.
//
//	login     15 (2)  IMEI (15)
//	packet    zeros (4)  length of the payload (4)  payload  CRC of the payload (4)
//	datagram  length of the rest (2)  packet id (2)  1 (1)  data id (1)  15 (2)  IMEI (15)  payload
//	payload   codec (1)  count (1)  content  count again (1)
const (
	imeiSize   = 15
	loginStart = "\x00\x0f"
	loginSize  = len(loginStart) + imeiSize

	packetStart      = "\x00\x00\x00\x00"
	packetHeaderSize = 8
	checkSize        = 4

	datagramHeaderSize = 6 + loginSize

	keepAlive  = 0xff
	minPayload = 3
	maxFrame   = 8192
)

// The codecs. Teltonika calls 0x8E "8 Extended", and the others by their decimal values.
const (
	codec8  = 0x08
	codec8E = 0x8e
	codec16 = 0x10
	codec12 = 0x0c
	codec13 = 0x0d
)

var be = binary.BigEndian

// split implements device.Protocol.Split. A login's Header is its IMEI, and a packet's Body is its payload.
func split(data []byte) (device.Frame, int, error) {
	switch {
	case data[0] == keepAlive:
		return device.Frame{Type: "keep-alive"}, 1, nil
	case mayStartWith(data, packetStart):
		return splitPacket(data)
	case !mayStartWith(data, loginStart):
		return device.Frame{}, 1, device.Noise
	}
	imei := data[len(loginStart):min(len(data), loginSize)]
	switch {
	case !allDigits(imei):
		return device.Frame{}, 1, device.Noise
	case len(imei) < imeiSize:
		return device.Frame{}, 0, nil
	}
	return device.Frame{Type: "login", Header: imei}, loginSize, nil
}

// mayStartWith reports whether data agrees with prefix, as far as both go.
func mayStartWith(data []byte, prefix string) bool {
	n := min(len(data), len(prefix))
	return string(data[:n]) == prefix[:n]
}

func allDigits(b []byte) bool {
	return !bytes.ContainsFunc(b, func(r rune) bool { return r < '0' || r > '9' })
}

func splitPacket(data []byte) (device.Frame, int, error) {
	if len(data) < packetHeaderSize {
		return device.Frame{}, 0, nil
	}
	length := be.Uint32(data[len(packetStart):])
	if length < minPayload || length > maxFrame-packetHeaderSize-checkSize {
		return device.Frame{}, 1, device.Noise
	}
	end := packetHeaderSize + int(length)
	if len(data) < end+checkSize {
		return device.Frame{}, 0, nil
	}
	payload := data[packetHeaderSize:end]
	check := be.Uint32(data[end:])
	switch {
	case check>>16 != 0 || !countsAgree(payload):
		return device.Frame{}, 1, device.BadCheck // The length is wrong, so the next packet may start anywhere.
	case check != uint32(crc(payload)):
		return device.Frame{}, end + checkSize, device.BadCheck
	}
	return device.Frame{Type: typeOf(payload), Body: payload}, end + checkSize, nil
}

// datagram implements device.Protocol.Datagram. The frame's Header is all that precedes the payload.
// The frame has no Serial, so that records which are sent again under new ids keep their message ids.
func datagram(data []byte) (device.Frame, error) {
	if bytes.HasPrefix(data, []byte(packetStart)) { // A reply to a command may come in the form in which the command went.
		f, n, err := splitPacket(data)
		if err != nil || n != len(data) {
			return device.Frame{}, device.BadCheck
		}
		return f, nil
	}
	if len(data) < datagramHeaderSize+minPayload {
		return device.Frame{}, device.Noise
	}
	header, payload := data[:datagramHeaderSize], data[datagramHeaderSize:]
	switch login := header[len(header)-loginSize:]; {
	case !mayStartWith(login, loginStart) || !allDigits(imeiOf(header)):
		return device.Frame{}, device.Noise
	case int(be.Uint16(data)) != len(data)-2 || !countsAgree(payload):
		return device.Frame{}, device.BadCheck
	}
	return device.Frame{Type: typeOf(payload), Header: header, Body: payload}, nil
}

// imeiOf returns the IMEI in the header of a login or a datagram.
func imeiOf(header []byte) []byte { return header[len(header)-imeiSize:] }

func countsAgree(payload []byte) bool { return payload[1] == payload[len(payload)-1] }

// contentOf returns what lies between a payload's two counts.
func contentOf(payload []byte) []byte { return payload[2 : len(payload)-1] }

func typeOf(payload []byte) string {
	if payload[0] == codec8E {
		return "codec 8E"
	}
	return fmt.Sprint("codec ", payload[0])
}

func encodePayload(codec, count byte, content []byte) []byte {
	return append(append([]byte{codec, count}, content...), count)
}

func encodePacket(payload []byte) []byte {
	b := make([]byte, len(packetStart), packetHeaderSize+len(payload)+checkSize)
	b = append(be.AppendUint32(b, uint32(len(payload))), payload...)
	return be.AppendUint32(b, uint32(crc(payload)))
}

// acknowledgement returns the answer to a frame of records, which repeats their count.
func acknowledgement(f device.Frame) []byte {
	count := f.Body[1]
	if f.Header == nil {
		return be.AppendUint32(nil, uint32(count))
	}
	packetID, dataID := f.Header[2:4], f.Header[5]
	return []byte{0, 5, packetID[0], packetID[1], 1, dataID, count}
}

// crc computes CRC-16/ARC.
func crc(b []byte) (sum uint16) {
	for _, c := range b {
		sum ^= uint16(c)
		for range 8 {
			sum = sum>>1 ^ sum&1*0xa001
		}
	}
	return sum
}
