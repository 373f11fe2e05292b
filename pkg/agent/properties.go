package agent

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/mooring/mooring/pkg/wire"
)

// A Char is a property or an item of a body that is one character, like Java's char.
// It arrives as a string, except through the methods whose names start with Exact.
type Char = wire.Char

// A UserProperty is a text property whose place in a list matters, and whose name may repeat, as in MQTT 5.
type UserProperty struct{ Name, Value string }

// ExactProperties returns the properties with the types that their sender gave them: int8, int16,
// int32, float32 and [Char] beside those of Properties. A received message that is sent on keeps those types.
func (m *Message) ExactProperties() map[string]any {
	properties := maps.Clone(m.Properties)
	for key, value := range m.narrow {
		if now, found := properties[key]; found && reflect.DeepEqual(now, value.Any()) { // Otherwise the program has changed or removed it.
			properties[key] = value.Typed()
		}
	}
	return properties
}

// encodeProperties gives c the message's properties and user properties.
func (m *Message) encodeProperties(c *wire.Content) (err error) {
	properties := m.Properties
	if m.narrow != nil {
		properties = m.ExactProperties()
	}
	c.Properties, err = toValues(properties, 0)
	if err != nil {
		return err
	}
	for _, p := range m.UserProperties {
		c.UserProperties = append(c.UserProperties, &wire.UserProperty{Name: p.Name, Value: p.Value})
		if c.Properties == nil {
			c.Properties = make(map[string]*wire.Value)
		}
		if c.Properties[p.Name] == nil {
			c.Properties[p.Name] = &wire.Value{Kind: &wire.Value_Text{Text: p.Value}}
		}
	}
	for key, value := range c.Properties {
		if _, isData := value.Kind.(*wire.Value_Data); isData || key == "" {
			return fmt.Errorf("%w: property %q needs a name and a string, boolean or number", ErrInvalid, key)
		}
	}
	return nil
}

// decodeProperties takes what Properties cannot show from a content that codec.UnmarshalContent has read.
func (m *Message) decodeProperties(c *wire.Content) {
	for key, value := range c.Properties {
		nests := value.GetMap() != nil || value.GetList() != nil // Its items may have exact types.
		if nests || value.GetExact() != wire.ExactType_EXACT_TYPE_UNSPECIFIED && value.GetData() == nil {
			if m.narrow == nil {
				m.narrow = make(map[string]*wire.Value)
			}
			m.narrow[key] = value
		}
	}
	for _, p := range c.UserProperties {
		m.UserProperties = append(m.UserProperties, UserProperty{Name: p.Name, Value: p.Value})
	}
}
