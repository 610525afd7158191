// Package objectstore lets Gaggle read s3://, gs:// and hf://datasets/ addresses wherever it reads a URL.
// It is imported for that effect alone, as an image format is, so that other programs need not link its libraries:
//
//	import _ "github.com/gaggle-ml/gaggle/objectstore"
//
// The command and package source import it already.
//
// Credentials come from each service's usual variables and files. Without any, requests are anonymous. A cloud
// machine's metadata server is asked for them only if GAGGLE_INSTANCE_CREDENTIALS is 1.
package objectstore

import (
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/hub"
)

func init() {
	remote.Register("s3", new(s3))
	remote.Register("gs", new(gcs))
	remote.Register("hf", hub.Datasets{})
}
