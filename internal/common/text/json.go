package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON encodes v as one line that is safe to print: characters that could control a tty are escaped.
func JSON(v any) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(JSONWriter{Writer: &encoded})
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return encoded.Bytes(), err
}

// JSONWriter escapes, in the JSON written through it, the characters that could control a tty.
// A Write must not split a UTF-8 sequence.
type JSONWriter struct{ io.Writer }

// Write replaces each character that is not Visible with a \u escape. JSON encoders do so only for those below space.
func (w JSONWriter) Write(encoded []byte) (int, error) {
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
	if _, err := w.Writer.Write(line); err != nil {
		return 0, err
	}
	return len(encoded), nil
}
