package openwire

import (
	"strings"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/wire"
)

// An exceptionClass is the name of a Java class, from which the client builds what it throws.
type exceptionClass string

const (
	jmsException          exceptionClass = "javax.jms.JMSException"
	invalidClientID       exceptionClass = "javax.jms.InvalidClientIDException"
	invalidDestination    exceptionClass = "javax.jms.InvalidDestinationException"
	invalidSelector       exceptionClass = "javax.jms.InvalidSelectorException"
	messageFormat         exceptionClass = "javax.jms.MessageFormatException"
	resourceAllocation    exceptionClass = "javax.jms.ResourceAllocationException"
	transactionRolledBack exceptionClass = "javax.jms.TransactionRolledBackException"
	xaException           exceptionClass = "javax.transaction.xa.XAException"
	// The Java client turns this one into a JMSSecurityException, and stops a failover: connection from trying again.
	securityException exceptionClass = "java.lang.SecurityException"
)

// classOf returns the class for a failure. Where its code says only that something is wrong with the command, that is the given class.
func classOf(failure *wire.Failure, given exceptionClass) exceptionClass {
	if given == transactionRolledBack { // Whatever has failed a commit, the application must do its work again.
		return given
	}
	switch failure.Code {
	case wire.Code_CODE_REFUSED, wire.Code_CODE_FORBIDDEN:
		return securityException
	case wire.Code_CODE_REPLACED:
		return invalidClientID
	case wire.Code_CODE_NOBODY:
		return invalidDestination
	case wire.Code_CODE_SELECTOR:
		return invalidSelector
	case wire.Code_CODE_ROLLED_BACK:
		return transactionRolledBack
	case wire.Code_CODE_QUEUE_FULL, wire.Code_CODE_DISK_FULL, wire.Code_CODE_GAP, wire.Code_CODE_BUSY:
		return resourceAllocation
	case wire.Code_CODE_TOO_LARGE:
		if given != messageFormat {
			return resourceAllocation
		}
		return given
	case wire.Code_CODE_INVALID:
		return given
	default:
		return jmsException
	}
}

// exception returns what the client is to throw for a failure, or nil if there is none. The class is as for classOf.
func (c *connection) exception(failure *wire.Failure, class exceptionClass) *command.Exception {
	if failure == nil {
		return nil
	}
	name := string(classOf(failure, class))
	// Clients from 6.1 on translate the names to Jakarta's themselves.
	if c.format != nil && strings.HasPrefix(c.format.ProviderVersion, "6.0.") {
		name = strings.Replace(name, "javax.jms.", "jakarta.jms.", 1)
	}
	return &command.Exception{Class: name, Text: failure.Text}
}
