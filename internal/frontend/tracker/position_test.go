package tracker

import (
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

func TestAPositionBecomesAMessageInFewAllocations(t *testing.T) {
	reports := []device.Report{{
		Position: device.Position{Time: time.Now(), Lat: 51.9, Lon: 4.48, Speed: 60.1, Course: 300},
		ID:       "id", Terminal: "jt808/013900000001", Protocol: "jt808", Received: time.Now(),
	}}
	var tracker state
	allocations := testing.AllocsPerRun(100, func() {
		if _, err := positionMessages(reports, &tracker); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 13 {
		t.Errorf("%v allocations, want at most 13", allocations)
	}
}
