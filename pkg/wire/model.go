package wire

import "strings"

// NeedsModel2 reports whether a gateway with the first model would refuse the subscription, or ignore a part of it.
func (s *Subscribe) NeedsModel2() bool {
	return strings.Contains(s.To, "*") || len(s.Topics) > 0 || s.Retained != Retained_RETAINED_UNSPECIFIED ||
		s.Ordered || s.Exclusive || s.Expiry != 0 || s.Fresh || s.NotFrom != "" || s.AfterUnknown
}
