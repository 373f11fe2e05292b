package geofence

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mooring/mooring/internal/broker/selector"
	"github.com/mooring/mooring/internal/fleet/label"
)

// These limit a feature's properties. Texts are in bytes, and distances in metres.
const (
	maxName       = 128
	maxWhere      = 4096
	minRadius     = 1
	maxRadius     = 5_000_000
	maxMargin     = 10_000
	defaultMargin = 20
)

// properties are those of one feature. Map editors add their own, such as colours, so unknown ones are allowed.
type properties map[string]json.RawMessage

// text returns a property that is a string or a number, whatever the letter case of its key.
// It returns "" for one that is missing, null or blank, which is how a map editor saves an empty cell.
func (p properties) text(key string) (string, error) {
	var found string
	for _, given := range slices.Sorted(maps.Keys(p)) {
		if !strings.EqualFold(strings.TrimSpace(given), key) {
			continue
		}
		var value string
		var number json.Number
		if json.Unmarshal(p[given], &value) != nil {
			if json.Unmarshal(p[given], &number) != nil {
				return "", fmt.Errorf("the property %q is neither text nor a number; correct it", given)
			}
			value = number.String()
		}
		value = strings.TrimSpace(value)
		if value == "" {
			continue
		}
		if found != "" && value != found {
			return "", fmt.Errorf("the property %q is given twice, in different letter cases; give it once", key)
		}
		found = value
	}
	return found, nil
}

func (p properties) name() (string, error) {
	name, err := p.text("name")
	switch {
	case err != nil:
		return "", err
	case name == "":
		return "", errors.New(`it has no name; add one to its properties, such as "name": "depot"`)
	case len(name) > maxName:
		return "", fmt.Errorf("its name %.40q has %d bytes, limit %d; shorten it", name, len(name), maxName)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", fmt.Errorf("its name %q holds a line break or another control character; remove that", name)
	}
	return name, nil
}

// where returns the feature's selector, which is nil if the fence applies to all trackers.
func (p properties) where() (*selector.Selector, error) {
	where, err := p.text("where")
	if err != nil || where == "" {
		return nil, err
	}
	if len(where) > maxWhere {
		return nil, fmt.Errorf(`"where" has %d bytes, limit %d; give the trackers a label, and select that`, len(where), maxWhere)
	}
	compiled, err := selector.Compile(selector.Converting + where)
	if err != nil {
		return nil, fmt.Errorf(`"where": %w`, err)
	}
	for _, identifier := range compiled.Identifiers() {
		key := strings.ToLower(identifier)
		if key != "name" && slices.Contains(label.State, key) {
			return nil, fmt.Errorf(`"where" uses %s, which is part of a tracker's state; select by labels and name only`, identifier)
		}
	}
	return compiled, nil
}

// distance returns a property in metres, and whether the feature has it.
func (p properties) distance(key string, least, most int) (distance float64, given bool, err error) {
	value, err := p.text(key)
	if err != nil || value == "" {
		return 0, false, err
	}
	distance, err = strconv.ParseFloat(value, 64)
	inRange := distance >= float64(least) && distance <= float64(most)
	if err != nil || !inRange {
		return 0, false, fmt.Errorf("its %s is %.40q; give a number of metres from %d to %d, without a unit", key, value, least, most)
	}
	return distance, true, nil
}
