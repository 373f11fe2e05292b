// Package browser drives a headless Chromium for a test, as a person would: by
// keys and clicks, waiting for what they would wait for. It reaches only loopback.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/mooring/mooring/internal/testkit/rig"
)

// A Page is one tab. Its methods fail the test rather than return an error, and take CSS selectors.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// Open starts a Chromium that lasts until the test ends. Without one it skips the
// test, or fails it if CI is set. An exception that the page does not catch fails the
// test too, as does anything that its content security policy has to block.
func Open(t testing.TB, options ...chromedp.ExecAllocatorOption) *Page {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("needs the program chromium, which .ci/run installs")
	} else if err != nil {
		t.Skip("needs the program chromium")
	}
	options = slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.StartTimeout(rig.Timeout),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		// The rule covers IP addresses as well as names.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	}, options)
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		watcher.Wait()
	})
	rig.Check(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	watcher.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security" && m.Type == chromedp.ConsoleError) {
				t.Errorf("%s:%d: %v", m.URL, m.Line+1, m)
			}
		}
	})
	return &Page{t, ctx}
}

// Run performs any action of chromedp's.
func Run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, rig.Timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	rig.Check(p.t, err)
	return result
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	return Run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Go loads an address.
func (p *Page) Go(address string) {
	p.t.Helper()
	Run(p, chromedp.Navigate(address))
}

// Click waits for an element to show, and clicks it.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Sees(selector, "")
	Run(p, chromedp.Click(chromedp.CSS(selector)))
}

// Type replaces the text of a field, key by key. "\r" is Enter.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.selectAll(selector)
	p.Press("\b" + text)
}

// Paste replaces the text of a field in one go, which suits a long one.
func (p *Page) Paste(selector, text string) {
	p.t.Helper()
	p.selectAll(selector)
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	rig.Check(p.t, err)
}

func (p *Page) selectAll(selector string) {
	p.t.Helper()
	p.Sees(selector, "")
	Eval[chromedp.Void](p, fmt.Sprintf(`(field => { field.focus(); field.select() })(document.querySelector(%s))`, literal(selector)))
}

// Choose picks the option with this value in a select element.
func (p *Page) Choose(selector, value string) {
	p.t.Helper()
	p.Until(fmt.Sprintf(`[...%s[0]?.options ?? []].some(option => option.value === %s)`, shown(selector), literal(value)))
	Eval[bool](p, fmt.Sprintf(`Object.assign(%s[0], {value: %s}).dispatchEvent(new Event("change", {bubbles: true}))`, shown(selector), literal(value)))
}

// Upload gives a file field a file with this content.
func (p *Page) Upload(selector, content string) {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), "upload")
	rig.Check(p.t, os.WriteFile(path, []byte(content), 0o600))
	p.Sees(selector, "")
	Run(p, chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

// Download clicks an element, and returns the content of the file that the browser then saves under fileName.
func (p *Page) Download(selector, fileName string) string {
	p.t.Helper()
	dir := p.t.TempDir()
	_, err := chromedp.Call(p.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	rig.Check(p.t, err)
	p.Click(selector)
	var content []byte
	rig.Eventually(p.t, "the browser saves "+fileName, func() bool {
		content, _ = os.ReadFile(filepath.Join(dir, fileName))
		return len(content) > 0
	})
	return string(content)
}

// Press sends keys to whatever has the focus. Package kb names the special ones.
func (p *Page) Press(keys string) {
	p.t.Helper()
	Run(p, chromedp.KeyEvent(keys))
}

// Text returns what the visible elements that match show now, a line each.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	return Eval[string](p, shown(selector)+`.map(e => e.innerText).join("\n")`)
}

// Sees waits until a visible element that matches shows the text.
func (p *Page) Sees(selector, text string) {
	p.t.Helper()
	p.Until(fmt.Sprintf(`%s.some(e => (e.innerText ?? e.textContent).includes(%s))`, shown(selector), literal(text)))
}

// Lacks fails the test if an element that matches is visible now.
func (p *Page) Lacks(selector string) {
	p.t.Helper()
	if found := Eval[[]string](p, shown(selector)+`.map(e => e.outerHTML)`); len(found) > 0 {
		p.t.Errorf("the page shows %q", found)
	}
}

// Until waits until a JavaScript expression is true.
func (p *Page) Until(expression string) {
	p.t.Helper()
	for began := time.Now(); !Eval[bool](p, "Boolean("+expression+")"); time.Sleep(25 * time.Millisecond) {
		if time.Since(began) > rig.Timeout/3 {
			p.t.Fatalf("never true: %s\nThe page shows:\n%s", expression, strings.TrimSpace(p.Text("body")))
		}
	}
}

// Look sets the window's size in pixels, and the colour scheme that the system prefers: light or dark.
func (p *Page) Look(width, height int64, scheme string) {
	p.t.Helper()
	Run(p, chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	rig.Check(p.t, err)
}

// Shoot saves what the window shows as a PNG.
func (p *Page) Shoot(path string) {
	p.t.Helper()
	rig.Check(p.t, os.WriteFile(path, Run(p, chromedp.CaptureScreenshot()), 0o644))
}

// shown returns a JavaScript expression for the visible elements that match.
func shown(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%s)].filter(e => e.checkVisibility())`, literal(selector))
}

// literal returns s as a JavaScript string.
func literal(s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return quoted
}
