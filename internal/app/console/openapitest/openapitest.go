// Package openapitest reads the parts of an OpenAPI description that tests hold the console's API to.
package openapitest

import (
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Node is an object in a description. What it lacks is nil, which is an empty Node.
type Node = map[string]any

// A Description is a whole OpenAPI document.
type Description struct{ root Node }

// Parse reads YAML or JSON.
func Parse(text []byte) (d Description, err error) {
	err = yaml.Unmarshal(text, &d.root)
	return d, err
}

// At follows a path of keys from a node, and every reference on the way.
func (d Description) At(from any, path ...string) Node {
	node, _ := from.(Node)
	if ref, isRef := node["$ref"].(string); isRef {
		node = d.At(d.root, strings.Split(ref, "/")[1:]...)
	}
	if len(path) == 0 {
		return node
	}
	return d.At(node[path[0]], path[1:]...)
}

// Routes returns all routes, such as "GET /api/fleet", in order.
func (d Description) Routes() (routes []string) {
	for path, item := range d.At(d.root, "paths") {
		for method := range d.At(item) {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(routes)
	return routes
}

// Operation returns the description of a route.
func (d Description) Operation(route string) Node {
	method, path, _ := strings.Cut(route, " ")
	return d.At(d.root, "paths", path, strings.ToLower(method))
}

// Parameters returns the names of a route's parameters.
func (d Description) Parameters(route string) (names []string) {
	for _, parameter := range list(d.Operation(route)["parameters"]) {
		names = append(names, fmt.Sprint(d.At(parameter)["name"]))
	}
	return names
}

// Properties returns the schemas of an object's fields, with those that it has through allOf.
func (d Description) Properties(schema Node) Node {
	properties := Node{}
	for _, base := range list(schema["allOf"]) {
		maps.Copy(properties, d.Properties(d.At(base)))
	}
	maps.Copy(properties, d.At(schema, "properties"))
	return properties
}

// CheckResponse returns an error if a response has a media type, a field or a type of value that the description lacks.
func (d Description) CheckResponse(response *http.Response, body []byte) error {
	described := d.At(d.root, "components", "responses", "Error")
	if response.StatusCode == http.StatusOK {
		described = d.At(d.Operation(response.Request.Method+" "+response.Request.URL.Path), "responses", "200")
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	schema := d.At(described, "content", mediaType, "schema")
	if schema == nil {
		return fmt.Errorf("the description has no response of type %q", mediaType)
	}
	if mediaType != "application/json" {
		return nil
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return d.check(value, schema)
}

func (d Description) check(value any, schema Node) error {
	if schema["type"] == nil {
		return nil
	}
	if !slices.ContainsFunc(list(schema["type"]), func(name any) bool { return hasType(value, name) }) {
		return fmt.Errorf("%v is not of type %v", value, schema["type"])
	}
	if schema["enum"] != nil && !slices.Contains(list(schema["enum"]), value) {
		return fmt.Errorf("%v is not one of %v", value, schema["enum"])
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := d.check(item, d.At(schema, "items")); err != nil {
				return err
			}
		}
	case Node:
		for key, item := range value {
			field := d.At(schema, "additionalProperties")
			if schema["properties"] != nil {
				field = d.At(d.Properties(schema), key)
				if field == nil {
					return fmt.Errorf("the description has no field %q", key)
				}
			}
			if err := d.check(item, field); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return nil
}

func hasType(value, name any) bool {
	switch value := value.(type) {
	case string:
		return name == "string"
	case bool:
		return name == "boolean"
	case float64:
		return name == "number" || name == "integer" && value == float64(int64(value))
	case []any:
		return name == "array"
	case Node:
		return name == "object"
	}
	return name == "null"
}

// list returns a sequence's items. A single value is a list of one.
func list(value any) []any {
	items, isList := value.([]any)
	if !isList && value != nil {
		return []any{value}
	}
	return items
}
