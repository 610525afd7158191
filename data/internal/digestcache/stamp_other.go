//go:build !unix

package digestcache

// StampOf returns the zero Stamp, since this system gives no time of change.
func StampOf(_, _ string) Stamp { return Stamp{} }
