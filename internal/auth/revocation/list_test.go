package revocation

import (
	"errors"
	"strconv"
	"testing"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

func TestTheLatestTimeCountsInAnyOrder(t *testing.T) {
	for _, times := range [][]int64{{5, 9}, {9, 5}, {9, 9}} {
		var l List
		l.Merge(&wire.Revocation{Name: "a", Time: times[0]})
		if news := l.Merge(&wire.Revocation{Name: "a", Time: times[1]}); news != (times[1] > times[0]) {
			t.Errorf("%v: news = %v", times, news)
		}
		if !errors.Is(l.Check("a", 9), token.ErrRevoked) || l.Check("a", 10) != nil || l.Check("A", 0) != nil {
			t.Errorf("%v: wrong verdicts", times)
		}
	}
}

func TestAFullListIsCopiedPageByPageFromAnyCursor(t *testing.T) {
	var full, other, copied List
	for i := range MaxNames {
		full.Merge(&wire.Revocation{Name: strconv.Itoa(i), Time: 1})
	}
	other.Merge(&wire.Revocation{Name: "x", Time: 1})
	if full.HasCapacity("new") || !full.HasCapacity("0") || !other.HasCapacity("new") {
		t.Error("the limit is not on new names alone")
	}
	page, pages := other.Page(nil), 0
	for page.More = true; page.More; pages++ {
		page = full.Page(page.Next)
		copied.Merge(page.Revocations...)
	}
	if pages != MaxNames/PageSize || len(copied.times) != MaxNames || len(full.Page(page.Next).Revocations) > 0 {
		t.Errorf("%d pages gave %d names", pages, len(copied.times))
	}
}
