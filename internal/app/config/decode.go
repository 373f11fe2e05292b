package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
)

// decode has viper store the value that it holds for the setting f, if it holds one.
// The error has a line for each mistake, which names the key, the cause and the remedy.
//
// mapstructure walks lists and structs and sets the fields. Its own conversions guess: 16 would be 16 nanoseconds,
// and 010 would be 8. The hook therefore converts every single value itself.
func decode(v *viper.Viper, f field) error {
	if v.Get(f.key) == nil {
		return nil
	}
	var entryErr error // kept aside, because an error from the hook would hide the mistakes in the rest of the list
	hook := func(from, to reflect.Value) (any, error) {
		switch to.Kind() {
		case reflect.Struct:
			return from.Interface(), nil // checkEntries has made it a map
		case reflect.Slice:
			itemType := to.Type().Elem()
			ofEntries := itemType.Kind() == reflect.Struct
			items, err := parseList(from.Interface(), ofEntries)
			if ofEntries {
				items, entryErr = checkEntries(f.key, items, itemType)
			}
			return append([]any{}, items...), err // mapstructure would take a nil list for no value
		}
		return parseScalar(from.Interface(), to)
	}
	err := v.UnmarshalKey(f.key, f.value.Addr().Interface(), func(c *mapstructure.DecoderConfig) {
		c.DecodeHook = hook
		c.ZeroFields = true // a list replaces the default list, and is not merged into it
	})
	return errors.Join(entryErr, withKey(f.key, err))
}

// withKey rewrites each of mapstructure's errors to start with the full key, as in "queues.declare[0].tries: ".
//
//nolint:errorlint // it walks the tree of errors one level at a time
func withKey(key string, err error) error {
	switch err := err.(type) {
	case *mapstructure.DecodeError:
		return fmt.Errorf("%s%s: %w", key, err.Name(), err.Unwrap())
	case interface{ Unwrap() error }:
		return withKey(key, err.Unwrap())
	case interface{ Unwrap() []error }:
		var errs []error
		for _, part := range err.Unwrap() {
			errs = append(errs, withKey(key, part))
		}
		return errors.Join(errs...)
	}
	return err
}

// checkEntries returns the items of a list of structs as maps with lower-case keys. It reports and drops
// items that are not maps, and keys that the struct lacks. mapstructure's own check would suggest no remedy.
func checkEntries(key string, items []any, entryType reflect.Type) (entries []any, err error) {
	known := keysOf(fieldsOf(reflect.New(entryType).Elem(), ""))
	for i, item := range items {
		given, isMap := item.(map[string]any)
		if !isMap && item != nil {
			form := strings.Join(known, ": ..., ")
			err = errors.Join(err, fmt.Errorf("%s[%d]: %q is not an entry; write {%s: ...}", key, i, fmt.Sprint(item), form))
		}
		entry := map[string]any{}
		for _, member := range slices.Sorted(maps.Keys(given)) {
			if !slices.Contains(known, strings.ToLower(member)) {
				remedy := Suggest(member, known, "use "+strings.Join(known, ", "))
				err = errors.Join(err, fmt.Errorf("%s[%d].%s: no such setting; %s", key, i, member, remedy))
			} else if given[member] != nil {
				entry[strings.ToLower(member)] = given[member]
			}
		}
		entries = append(entries, entry)
	}
	return entries, err
}
