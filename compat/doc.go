// Package compat holds only tests. They check the two promises made to users of the release: a program written
// against it keeps working, and whatever it stored still opens. See testdata/README.md.
package compat
