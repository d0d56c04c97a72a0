version: "2"
linters:
  enable: [bodyclose, copyloopvar, errorlint, gocognit, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gocognit:
      min-complexity: 30
  exclusions:
    presets: [std-error-handling]
    rules:
      - { path: _test\.go|storetest/, linters: [gocognit] }
formatters:
  enable: [gofmt]
