package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON encodes v as one line that cannot act on a terminal.
func JSON(v any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return escape(encoded.Bytes()), nil
}

// JSONWriter makes the JSON that goes through it inert. Each Write must be of whole characters.
type JSONWriter struct{ io.Writer }

func (w JSONWriter) Write(encoded []byte) (int, error) {
	if _, err := w.Writer.Write(escape(encoded)); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

// escape does what encoders do only for the controls below space.
func escape(encoded []byte) []byte {
	line := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if Visible(r) || r == '\n' {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return line
}
