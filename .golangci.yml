version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert]
formatters:
  enable: [gofmt]
