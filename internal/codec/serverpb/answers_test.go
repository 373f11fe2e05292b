package serverpb

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/mooring/mooring/pkg/wire"
)

func TestFitStringsFillsItsRoomExactly(t *testing.T) {
	list := []string{"a:1", string(make([]byte, 200)), "b:2"}
	for n := 1; n <= len(list); n++ {
		space := proto.Size(&wire.Located{Gateways: list[:n]})
		if len(FitStrings(list, space)) != n || len(FitStrings(list, space-1)) != n-1 {
			t.Errorf("%d bytes should hold just %d strings", space, n)
		}
	}
}
