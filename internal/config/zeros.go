package config

import (
	"regexp"

	"go.yaml.in/yaml/v3"
)

var paddedDigits = regexp.MustCompile(`^(\+|0)\d+$|^\d{16,}$`)

// quoteIDs keeps YAML from reading a device's id as a number, which would lose its
// zeros or its last digits, or take it for octal. It leaves faulty YAML to its reader.
func quoteIDs(document string) string {
	var root yaml.Node
	if yaml.Unmarshal([]byte(document), &root) != nil {
		return document
	}
	changed := false
	var walk func(*yaml.Node)
	walk = func(n *yaml.Node) {
		if n.Kind == yaml.ScalarNode && n.Style == 0 && paddedDigits.MatchString(n.Value) {
			n.Tag, n.Style, changed = "!!str", yaml.DoubleQuotedStyle, true
		}
		for _, child := range n.Content {
			walk(child)
		}
	}
	walk(&root)
	if quoted, err := yaml.Marshal(&root); changed && err == nil {
		return string(quoted)
	}
	return document
}
