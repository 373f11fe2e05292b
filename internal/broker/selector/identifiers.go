package selector

import "slices"

// Identifiers returns the identifiers that the selector names, sorted, each once.
func (s *Selector) Identifiers() []string {
	if s == nil {
		return nil
	}
	names := s.root.appendIdentifiers(nil)
	slices.Sort(names)
	return slices.Compact(names)
}

func (n *node) appendIdentifiers(names []string) []string {
	if n.form == formName || n.form == formAsNumber || n.form == formAsCondition {
		names = append(names, n.name)
	}
	for _, arg := range n.args {
		names = arg.appendIdentifiers(names)
	}
	return names
}
