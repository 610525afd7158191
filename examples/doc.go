// Package examples holds small programs that use the library. Each one's first lines say how to run it.
package examples
