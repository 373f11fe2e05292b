package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAFormIsFilledAndSent(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><input value="old"><button onclick="said.textContent = document.querySelector('input').value">Say</button><p id="said"></p>`)
	}))
	defer site.Close()
	p := Open(t)
	p.Look(400, 300, "dark")
	p.Go(site.URL)
	p.Type("input", "new <b>")
	p.Click("button")
	p.Sees("#said", "new")
	if got := p.Text("#said"); got != "new <b>" {
		t.Errorf("the page shows %q", got)
	}
}
