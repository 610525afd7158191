version: "2"

linters:
  default: standard
  enable: [misspell, unconvert]
  settings:
    errcheck:
      # Closing these loses nothing. Files that are written are synced and closed with checks in internal/file/atomicfile.
      exclude-functions:
        - (*os.File).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (io/fs.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*github.com/gaggle-ml/gaggle/dist.Group).Close
        - (*github.com/gaggle-ml/gaggle/data/source.Dataset).Close
        - os.RemoveAll
    staticcheck:
      dot-import-whitelist:
        - github.com/gaggle-ml/gaggle/internal/testkit
        - github.com/mmcloughlin/avo/build
        - github.com/mmcloughlin/avo/operand
    misspell:
      ignore-rules: [licence]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
