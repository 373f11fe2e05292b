// Package tenants tests a fleet that has two customers: that their terminals enrol through
// failures, and that neither customer learns or changes anything of the other's.
package tenants
