package config

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errSecondDocument = errors.New("holds a second document, which would be ignored; remove the line ---")

// decodeYAML is like yaml.Unmarshal, but refuses a second document instead of ignoring it, and decodes all scalars as strings.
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

// keepAsWritten marks every scalar as a string, so that each setting parses the text as the user wrote it.
// Otherwise YAML would take many device ids, names and passwords for numbers or dates, and change them.
func keepAsWritten(n *yaml.Node) {
	switch n.Tag {
	case "!!int", "!!float", "!!bool", "!!timestamp":
		n.Tag = "!!str"
	}
	for _, child := range n.Content {
		keepAsWritten(child)
	}
}
