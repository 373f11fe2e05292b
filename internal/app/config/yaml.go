package config

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errSecondDocument = errors.New("holds a second document, which would be ignored; remove the line ---")

// decodeYAML reads all of a text, where yaml.Unmarshal would stop after the first value.
func decodeYAML(text string, into any) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root yaml.Node
	err := decoder.Decode(&root)
	for err == nil {
		var more any
		err = decoder.Decode(&more)
		if more != nil {
			return errSecondDocument
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	keepAsWritten(&root)
	return root.Decode(into)
}

// keepAsWritten leaves it to each setting to read its text. YAML would take
// many a device's id, name or password for a number or a date, and change it.
func keepAsWritten(n *yaml.Node) {
	switch n.Tag {
	case "!!int", "!!float", "!!bool", "!!timestamp":
		n.Tag = "!!str"
	}
	for _, child := range n.Content {
		keepAsWritten(child)
	}
}
