package console

import (
	_ "embed"

	"go.yaml.in/yaml/v3"
)

//go:embed openapi.yaml
var openAPI []byte

// describeAPI returns the OpenAPI description.
func describeAPI(*apiRequest) (any, error) {
	var description object
	err := yaml.Unmarshal(openAPI, &description)
	return description, err
}
