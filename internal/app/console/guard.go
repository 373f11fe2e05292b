package console

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// policy lets the pages run only their own scripts, turn no string into markup, and
// load nothing from elsewhere but the operator's tiles.
func policy(tiles string) string {
	images := "'self'"
	if origin := tileOrigin.FindStringSubmatch(tiles); origin != nil {
		images += " " + origin[1]
	}
	return "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src " + images +
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}

// ServeHTTP turns away other sites before it serves anything.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", c.policy)
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	switch host := (&url.URL{Host: r.Host}).Hostname(); {
	case !c.isOwn(host):
		fail(w, refuse(http.StatusForbidden, "host", "the console does not go by the name %.80q; add that to console.hosts, or use an IP address", host))
	case strings.HasPrefix(r.URL.Path, "/api/") && isForeign(r):
		fail(w, refuse(http.StatusForbidden, "origin", "pages from other origins may not call the API; call it from a server, or use STOMP"))
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// isOwn keeps out a site that has pointed its own name at this address. No site can do so with an IP address.
func (c *Console) isOwn(host string) bool {
	_, err := netip.ParseAddr(host)
	host = strings.TrimSuffix(host, ".")
	_, parent, _ := strings.Cut(host, ".")
	same := func(own string) bool { return strings.EqualFold(own, host) || strings.EqualFold(own, "*."+parent) }
	return err == nil || same("localhost") || slices.ContainsFunc(c.options.Settings.Hosts, same)
}

// isForeign is the test of http.CrossOriginProtection, which would let any GET pass.
func isForeign(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
}
