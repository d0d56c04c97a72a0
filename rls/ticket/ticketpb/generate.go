// Package ticketpb is generated from ticket.proto, by `go generate` here. That needs protoc.
package ticketpb

//go:generate go build -o protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go
//go:generate protoc --plugin=./protoc-gen-go --go_out=. --go_opt=paths=source_relative ticket.proto
//go:generate rm protoc-gen-go
