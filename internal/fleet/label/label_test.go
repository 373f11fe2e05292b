package label

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestKeysAreFoldedToLowerCase(t *testing.T) {
	got, err := Normalize(map[string]string{"Site": "North", "楼层": "", "fw_2": "=1.2"})
	if want := map[string]string{"site": "North", "楼层": "", "fw_2": "=1.2"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("Normalize = %v, %v", got, err)
	}
}

func TestALabelThatNoSelectorCouldUseIsRefused(t *testing.T) {
	for _, c := range []struct {
		labels map[string]string
		want   string
	}{
		{map[string]string{"": "x"}, "could not name"},
		{map[string]string{"fw-version": "x"}, "could not name"},
		{map[string]string{"2nd": "x"}, "could not name"},
		{map[string]string{"Not": "x"}, "could not name"},
		{map[string]string{"Online": "x"}, "state"},
		{map[string]string{"site": "a", "SITE": "b"}, "twice"},
		{map[string]string{strings.Repeat("k", MaxKey+1): "x"}, "limit 64"},
		{map[string]string{"note": strings.Repeat("v", MaxValue+1)}, "limit 256"},
		{map[string]string{"note": "a\x1b[2Jb"}, "control character"},
	} {
		if _, err := Normalize(c.labels); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.60q: %v", c.labels, err)
		}
	}
}
