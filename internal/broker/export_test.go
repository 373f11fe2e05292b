package broker

// These are the limits that the tests in package broker_test reach.
const (
	CallAllowance      = callAllowance
	MaxUnwindowedCalls = maxUnwindowedCalls
	MaxWaitingPerName  = maxWaitingPerName
)

// LeaveCapacityForOneRequest spares a test a million requests.
func (r *Remote) LeaveCapacityForOneRequest() { r.openRequests.Store(maxRemoteRequests - 1) }
