package console

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentSecurityPolicy returns a policy under which the pages run only their own scripts, cannot turn
// a string into markup, and load nothing from other origins except the operator's map tiles.
func contentSecurityPolicy(tiles string) string {
	images := "'self'"
	if origin := tileOrigin.FindStringSubmatch(tiles); origin != nil {
		images += " " + origin[1]
	}
	return "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src " + images +
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" +
		"; require-trusted-types-for 'script'; trusted-types 'none'"
}

// ServeHTTP sets the security headers, refuses unknown host names and cross-origin API calls, and serves the rest.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", c.policy)
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	switch host := (&url.URL{Host: r.Host}).Hostname(); {
	case !c.isAllowedHost(host):
		writeError(w, newAPIError(http.StatusForbidden, "host",
			"the console does not serve the host name %.80q; add it to console.hosts, or use an IP address", host))
	case strings.HasPrefix(r.URL.Path, "/api/") && isCrossOrigin(r):
		writeError(w, newAPIError(http.StatusForbidden, "origin",
			"pages from other origins may not call the API; call it from a server, or use STOMP"))
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// isAllowedHost reports whether a request's host is one of the console's names. This defeats DNS rebinding, in which
// another site points its own name at this address. That attack needs a name, so every IP address is allowed.
func (c *Console) isAllowedHost(host string) bool {
	_, err := netip.ParseAddr(host)
	host = strings.TrimSuffix(host, ".")
	_, parent, _ := strings.Cut(host, ".")
	same := func(own string) bool { return strings.EqualFold(own, host) || strings.EqualFold(own, "*."+parent) }
	return err == nil || same("localhost") || slices.ContainsFunc(c.options.Settings.Hosts, same)
}

// isCrossOrigin applies the same test as http.CrossOriginProtection, which cannot be used because it lets every GET pass.
func isCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
}
