package route_test

import (
	"fmt"

	"github.com/mooring/mooring/pkg/route"
)

// Several connections serve one name, and take its messages in turn.
func ExampleTable_Links() {
	var routes route.Table[string]
	routes.Add("worker", "connection A")
	routes.Add("worker", "connection B")

	for range 3 {
		links, turn := routes.Links("worker")
		fmt.Println(links[turn%uint32(len(links))])
	}
	// Output:
	// connection B
	// connection A
	// connection B
}

// A terminal reconnects before the server has noticed that its old connection is dead.
func ExampleTable_Replace() {
	var routes route.Table[string]
	routes.Add("door-7", "old connection")

	displaced := routes.Replace("door-7", "new connection")
	fmt.Println("to close:", displaced)

	// The old connection removes itself when it closes. That leaves the new route alone.
	routes.Remove("door-7", "old connection")
	fmt.Println("routed to:", routes.Peek("door-7"))
	// Output:
	// to close: [old connection]
	// routed to: [new connection]
}
