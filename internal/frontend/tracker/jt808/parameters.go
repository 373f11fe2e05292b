package jt808

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
)

// These parameters have text values. The other parameters in parameterIDs are 32-bit numbers.
const (
	parameterAPN    = 0x0010
	parameterServer = 0x0013
	parameterPlate  = 0x0083
)

// parameterPort holds the server's port before the 2019 edition, in which parameterServer is HOST:PORT.
const parameterPort = 0x0018

var parameterIDs = map[string]uint32{
	"heartbeat": 0x0001, "answer-timeout": 0x0002, "repeats": 0x0003, "report-by": 0x0020,
	"sleep-interval": 0x0027, "emergency-interval": 0x0028, "interval": 0x0029, "distance": 0x002c,
	"speed-limit": 0x0055, "overspeed-duration": 0x0056,
	"apn": parameterAPN, "server": parameterServer, "plate": parameterPlate,
}

// encodeParameters turns a JSON object into the body of an idParameters message.
func encodeParameters(object []byte, is2019 bool) ([]byte, error) {
	var given map[string]any
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	if decoder.Decode(&given) != nil || decoder.More() || len(given) == 0 || len(given) > 250 {
		return nil, errors.New(`give 1 to 250 parameters as a JSON object, such as {"interval": 10, "0x0055": 90}`)
	}
	values := make(map[uint32][]byte)
	for name, value := range given {
		id, err := parameterID(name)
		if err != nil {
			return nil, err
		}
		encoded, err := parameterValue(id, value)
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		if len(encoded) > 255 {
			return nil, fmt.Errorf("parameter %s takes %d bytes, limit 255; shorten it", name, len(encoded))
		}
		values[id] = encoded
	}
	if host, port, err := net.SplitHostPort(string(values[parameterServer])); err == nil && !is2019 {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("parameter server: %q is not a port; write HOST:PORT", port)
		}
		values[parameterServer] = []byte(host)
		values[parameterPort] = be.AppendUint32(nil, uint32(n))
	}
	body := []byte{byte(len(values))}
	for _, id := range slices.Sorted(maps.Keys(values)) {
		body = be.AppendUint32(body, id)
		body = append(body, byte(len(values[id])))
		body = append(body, values[id]...)
	}
	return body, nil
}

func parameterID(name string) (uint32, error) {
	lower := strings.ToLower(name)
	if id, ok := parameterIDs[lower]; ok {
		return id, nil
	}
	digits, isHex := strings.CutPrefix(lower, "0x")
	id, err := strconv.ParseUint(digits, 16, 32)
	if !isHex || err != nil {
		return 0, fmt.Errorf("there is no parameter %q; give its id, such as 0x0029, or one of %s",
			name, strings.Join(slices.Sorted(maps.Keys(parameterIDs)), ", "))
	}
	return uint32(id), nil
}

// parameterValue encodes a value. A parameter in parameterIDs has a known type. For any other,
// the value's JSON type decides between text and number.
func parameterValue(id uint32, value any) ([]byte, error) {
	_, isText := value.(string)
	if slices.Contains(slices.Collect(maps.Values(parameterIDs)), id) {
		isText = id == parameterAPN || id == parameterServer || id == parameterPlate
	}
	switch value := value.(type) {
	case map[string]any:
		if digits, ok := value["hex"].(string); ok {
			return hex.DecodeString(digits)
		}
	case string, json.Number:
		if isText {
			return toGBK(fmt.Sprint(value))
		}
		n, err := strconv.ParseUint(fmt.Sprint(value), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%v is not a whole number from 0 to 4294967295", value)
		}
		return be.AppendUint32(nil, uint32(n)), nil
	}
	return nil, errors.New(`give a number, a text, or bytes as {"hex": "01ff"}`)
}
