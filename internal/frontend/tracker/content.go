package tracker

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/wire"
)

func toMessage(c *wire.Content) device.Message {
	m := device.Message{Type: c.Type, Body: c.Body, Properties: make(map[string]any, len(c.Properties))}
	for key, value := range c.Properties {
		m.Properties[key] = value.Any()
	}
	return m
}

func toContent(m device.Message) (*wire.Content, error) {
	c := &wire.Content{Type: validText(m.Type), Body: m.Body, Properties: make(map[string]*wire.Value, len(m.Properties))}
	if utf8.Valid(m.Body) {
		c.BodyKind = wire.BodyKind_BODY_KIND_TEXT
	}
	for key, given := range m.Properties {
		value := toValue(given)
		if value == nil {
			return nil, fmt.Errorf("the property %q of the answer is a %T; make it a string, a boolean or a number", key, given)
		}
		c.Properties[validText(key)] = value
	}
	return c, nil
}

// toValue returns nil for what cannot be a property.
func toValue(given any) *wire.Value {
	switch v := reflect.ValueOf(given); {
	case v.Kind() == reflect.String:
		return &wire.Value{Kind: &wire.Value_Text{Text: validText(v.String())}}
	case v.Kind() == reflect.Bool:
		return &wire.Value{Kind: &wire.Value_Flag{Flag: v.Bool()}}
	case v.CanInt():
		return &wire.Value{Kind: &wire.Value_Integer{Integer: v.Int()}}
	case v.CanUint():
		return &wire.Value{Kind: &wire.Value_Integer{Integer: int64(v.Uint())}}
	case v.CanFloat():
		return &wire.Value{Kind: &wire.Value_Real{Real: v.Float()}}
	}
	return nil
}

func validText(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

func toFailure(err error) *wire.Failure {
	code := wire.Code_CODE_HANDLER
	switch {
	case errors.Is(err, device.ErrBusy):
		code = wire.Code_CODE_BUSY
	case errors.Is(err, device.ErrGone):
		code = wire.Code_CODE_LEFT
	case errors.Is(err, device.ErrNotFound):
		code = wire.Code_CODE_NOBODY
	}
	return wire.Fail(code, "%v", err)
}
