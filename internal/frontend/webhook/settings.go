package webhook

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/internal/broker/queue"
	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/internal/common/text"
)

const (
	maxWebhooks        = 100
	defaultTimeout     = 15 * time.Second
	maxTimeout         = 5 * time.Minute
	defaultConcurrency = 16
	maxConcurrency     = 256

	// Standard Webhooks sets the form and the size of a secret.
	secretPrefix  = "whsec_"
	minKeySize    = 24
	maxKeySize    = 64
	maxSecretFile = 1 << 10
	secretRemedy  = "make one with: echo whsec_$(openssl rand -base64 32)"
)

// subscriptionPrefix starts the name of each webhook's subscription. No client can have its
// owner's name, so none can take a webhook's messages away or change what it stores.
var subscriptionPrefix = name.Subscription(name.Webhook, "")

// settings are those of one webhook, checked and with the defaults filled in.
type settings struct {
	name            string // of the subscription, without subscriptionPrefix
	topic, selector string
	address         *url.URL // Its password, path and query may all be credentials, so no error or log shows it.
	key             []byte
	timeout         time.Duration
	concurrency     int
}

// Validate names the first wrong setting of a webhook in queues.declare, and its remedy.
func Validate(declarations []queue.Declared) error {
	_, err := parseAll(declarations)
	return err
}

// parseAll returns the settings of each declaration that is a webhook.
func parseAll(declarations []queue.Declared) ([]settings, error) {
	var all []settings
	for i, d := range declarations {
		if d.Webhook == "" {
			if needsAddress(d) {
				return nil, fmt.Errorf("queues.declare[%d].webhook: is empty; give the address to post to, such as https://example.com/hook", i)
			}
			continue
		}
		s, err := parse(d)
		if err != nil {
			return nil, fmt.Errorf("queues.declare[%d].%w", i, err)
		}
		first := slices.IndexFunc(declarations[:i], func(earlier queue.Declared) bool { return name.Match(earlier.Name, d.Name) })
		if first >= 0 {
			return nil, fmt.Errorf("queues.declare[%d].name: the earlier entry %q covers it too, and only the first counts; "+
				"rename this one, or move it up", i, declarations[first].Name)
		}
		all = append(all, s)
	}
	if len(all) > maxWebhooks {
		return nil, fmt.Errorf("queues.declare: has %d webhooks, limit %d; cover several topics with one pattern", len(all), maxWebhooks)
	}
	return all, nil
}

// needsAddress reports whether a declaration has anything that only a webhook can use.
func needsAddress(d queue.Declared) bool {
	return d.WebhookSecret != "" || d.WebhookSecretFile != "" || d.WebhookTimeout != 0 || d.WebhookConcurrency != 0 ||
		d.Topic != "" && strings.HasPrefix(d.Name, subscriptionPrefix)
}

// parse checks one declaration. Its errors start with the key at fault.
func parse(d queue.Declared) (settings, error) {
	s := settings{
		name:        strings.TrimPrefix(d.Name, subscriptionPrefix),
		topic:       d.Topic,
		selector:    d.Selector,
		timeout:     cmp.Or(d.WebhookTimeout, defaultTimeout),
		concurrency: cmp.Or(d.WebhookConcurrency, defaultConcurrency),
	}
	switch {
	case name.Check(s.name) != nil || name.Subscription(name.Webhook, s.name) != d.Name:
		return s, fmt.Errorf("name: %q cannot have a webhook; write %sNAME, with a NAME of up to %d bytes and none of * : %% ~",
			d.Name, subscriptionPrefix, name.MaxLen)
	case s.topic == "":
		return s, errors.New("topic: is empty; give the topic or the pattern whose messages are to be posted")
	case s.timeout < 0 || s.timeout > maxTimeout:
		return s, fmt.Errorf("webhook-timeout: %v is out of range; give a time above zero, up to %v", s.timeout, maxTimeout)
	case s.concurrency < 0 || s.concurrency > maxConcurrency:
		return s, fmt.Errorf("webhook-concurrency: %d is out of range; give 1 to %d", s.concurrency, maxConcurrency)
	}
	var addressErr, keyErr error
	s.address, addressErr = parseAddress(d.Webhook)
	s.key, keyErr = loadKey(d)
	return s, cmp.Or(addressErr, keyErr)
}

func parseAddress(given string) (*url.URL, error) {
	address, err := url.Parse(given)
	switch {
	case err != nil: // That error quotes the address.
		return nil, errors.New("webhook: is not a URL; write https://HOST[:PORT]/PATH, and percent-encode special characters, also in a password")
	case address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return nil, errors.New("webhook: is not an HTTP address; start it with https:// or http://, and a host")
	case strings.ContainsAny(given, "# "):
		return nil, errors.New("webhook: holds a # or a space, which cannot be sent; write %23 or %20")
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), "80"), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("webhook: its port is out of range; give 1 to 65535")
	}
	return address, nil
}

// loadKey returns the key that signs a webhook's posts, from the declaration or from the file that it names.
func loadKey(d queue.Declared) ([]byte, error) {
	switch {
	case d.WebhookSecret != "" && d.WebhookSecretFile != "":
		return nil, errors.New("webhook-secret: both it and webhook-secret-file are set; keep one")
	case d.WebhookSecret != "":
		return parseSecret("webhook-secret", d.WebhookSecret)
	case d.WebhookSecretFile == "":
		return nil, errors.New("webhook-secret: is empty, but every post is signed; " + secretRemedy)
	case strings.HasPrefix(d.WebhookSecretFile, secretPrefix):
		return nil, errors.New("webhook-secret-file: is a secret, not a file's name; give it as webhook-secret")
	}
	secret, err := text.ReadFile(d.WebhookSecretFile, maxSecretFile)
	if err != nil {
		return nil, fmt.Errorf("webhook-secret-file: %w; name a file that holds the secret, and that this user can read", err)
	}
	return parseSecret("webhook-secret-file", strings.TrimSpace(secret))
}

func parseSecret(setting, secret string) ([]byte, error) {
	encoded, hasPrefix := strings.CutPrefix(secret, secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !hasPrefix || err != nil || len(key) < minKeySize || len(key) > maxKeySize {
		return nil, fmt.Errorf("%s: the secret is not %s and %d to %d bytes in base64; %s", setting, secretPrefix, minKeySize, maxKeySize, secretRemedy)
	}
	return key, nil
}
