// Package interop holds only tests, which run Gaggle against the real programs that it must agree with.
// A test is skipped if its peer is absent, except in CI. bench/peers/setup installs the peers.
package interop
