package console

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mooring/mooring/internal/app/console/openapitest"
	"github.com/mooring/mooring/internal/testkit/rig"
)

// The tests in test/console hold each response that they get to the description too.
func TestTheDescriptionHasEveryRouteParameterAndField(t *testing.T) {
	d := rig.Must(openapitest.Parse(openAPI))
	expectSame := func(what string, served, described []string) {
		t.Helper()
		slices.Sort(served)
		slices.Sort(described)
		if !slices.Equal(served, described) {
			t.Errorf("%s: the API has %q, and openapi.yaml has %q", what, served, described)
		}
	}
	expectFields := func(what string, object reflect.Type, schema openapitest.Node) {
		t.Helper()
		expectSame(what, jsonFields(object), slices.Collect(maps.Keys(d.Properties(schema))))
	}

	var patterns []string
	for _, route := range new(Console).routes() {
		patterns = append(patterns, route.pattern)
		operation := d.Operation(route.pattern)
		expectSame("the parameters of "+route.pattern, route.params, d.Parameters(route.pattern))
		expectFields("the body of "+route.pattern, route.body, d.At(operation, "requestBody", "content", "application/json", "schema"))
		if _, ownSecurity := operation["security"]; ownSecurity != (route.class == publicCall) {
			t.Errorf("%s: openapi.yaml is wrong about its need for a token", route.pattern)
		}
	}
	expectSame("the routes", patterns, d.Routes())

	// These have optional fields, which a test's responses may lack.
	for schema, view := range map[string]any{
		"Terminal": TerminalView{}, "HistoryRecord": HistoryView{}, "Message": MessageView{}, "Queue": QueueView{}, "Error": apiError{},
		"Place": PlaceView{}, "LastPlace": LastPlaceView{}, "Tracker": TrackerView{}, "Refusal": refusalView{},
	} {
		expectFields(schema, reflect.TypeOf(view), d.At(openapitest.Node{"$ref": "#/components/schemas/" + schema}))
	}
}

func jsonFields(object reflect.Type) (names []string) {
	if object == nil {
		return nil
	}
	for _, field := range reflect.VisibleFields(object) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}
