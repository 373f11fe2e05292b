package console

import (
	"cmp"

	"github.com/mooring/mooring/pkg/tokens"
)

// A grantsRequest is the JSON body of the routes password and certificate.
type grantsRequest struct {
	Name    string   `json:"name"`
	Send    []string `json:"send"`
	Receive []string `json:"receive"`
	TTL     string   `json:"ttl"`
	Shared  bool     `json:"shared"`
}

func (g *grantsRequest) options() (tokens.Options, error) {
	options := tokens.Options{Send: g.Send, Receive: g.Receive, Shared: g.Shared}
	err := cmp.Or(checkName("name", g.Name), parseDuration("ttl", g.TTL, &options.TTL))
	return options, err
}

// A tokenRequest is the JSON body of the route token.
type tokenRequest struct {
	grantsRequest
	Renew      bool     `json:"renew"`
	Admin      bool     `json:"admin"`
	Bridge     bool     `json:"bridge"`
	Role       string   `json:"role"`
	Scope      []string `json:"scope"`
	Enrol      []string `json:"enrol"`
	EnrolLimit int      `json:"enrol_limit"`
	EnrolTTL   string   `json:"enrol_ttl"`
}

func issueToken(r *apiRequest, body *tokenRequest) (any, error) {
	options, err := body.options()
	options.Renew = body.Renew
	options.Admin = body.Admin
	options.Bridge = body.Bridge
	options.Role = tokens.Role(body.Role)
	options.Scope = body.Scope
	options.Enrol = body.Enrol
	options.EnrolLimit = body.EnrolLimit
	if err := cmp.Or(err, parseDuration("enrol_ttl", body.EnrolTTL, &options.EnrolTTL)); err != nil {
		return nil, err
	}
	a, err := r.agent()
	if err != nil {
		return nil, err
	}
	text, err := a.Issue(r.Context(), body.Name, options)
	return object{"name": body.Name, "token": text}, err
}

func issuePassword(r *apiRequest, body *grantsRequest) (any, error) {
	options, optionsErr := body.options()
	a, err := r.agent()
	if err := cmp.Or(optionsErr, err); err != nil {
		return nil, err
	}
	password, err := a.IssuePassword(r.Context(), body.Name, options)
	return object{"name": body.Name, "password": password}, err
}

func allowCertificate(r *apiRequest, body *grantsRequest) (any, error) {
	options, optionsErr := body.options()
	a, err := r.agent()
	if err := cmp.Or(optionsErr, err); err != nil {
		return nil, err
	}
	return object{}, a.AllowCertificate(r.Context(), body.Name, options)
}

func revoke(r *apiRequest, body *nameRequest) (any, error) {
	a, err := r.agent()
	if err := cmp.Or(checkName("name", body.Name), err); err != nil {
		return nil, err
	}
	return object{}, a.Revoke(r.Context(), body.Name)
}
