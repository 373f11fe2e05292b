package broker

// A route with QoS 0 also brings persistent messages, and drops those that the session's queue has too. A SUBSCRIBE
// can switch a topic from the route to the queue, or back. The queues and the routes cannot switch at the same instant,
// so both bring the messages that are published meanwhile. The client may get those twice, and misses none.

// heldBeforeSwitch marks a held message, in the place of the id that no notification has.
const heldBeforeSwitch = 1

// beforeQueueStops is called before the session's queue stops storing some topics. The routes
// hold their further messages until startRoutes, since they would still leave those to the queue.
func (r *ResumableSession) beforeQueueStops() {
	r.forEachOverlappingRoute(func(route *liveRoute, set *subscriptionSet) {
		route.markHeld(set)
		route.withholdCredit()
	})
}

// afterQueueStarts is called once the session's queue stores further topics, and before the session has its new subscriptions.
func (r *ResumableSession) afterQueueStarts() { r.forEachOverlappingRoute((*liveRoute).markHeld) }

// forEachOverlappingRoute waits until all that has been published so far has reached the routes that
// may bring the same messages as the queue. It then visits each of those, under the client's mu.
func (r *ResumableSession) forEachOverlappingRoute(visit func(*liveRoute, *subscriptionSet)) {
	set := r.subscriptions.Load()
	var routes []*liveRoute
	for _, s := range set.list() {
		if s.isPrivate() && !s.route.durable {
			routes = append(routes, s.route)
		}
	}
	if len(routes) == 0 {
		return
	}
	r.client.AwaitCluster()
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	for _, route := range routes {
		visit(route, set)
	}
}

// markHeld has the given subscriptions decide whether the queue has the messages that the route holds now.
// If some are left from an earlier switch, no one set can tell, and all count as missing from the queue.
func (route *liveRoute) markHeld(set *subscriptionSet) {
	route.setBefore = nil
	if len(route.held) > 0 && route.held[0].envelope.ID != heldBeforeSwitch {
		route.setBefore = set
	}
	for i := range route.held {
		route.held[i].envelope.ID = heldBeforeSwitch
	}
}
