package store

import "errors"

// ErrOverloaded is the cause when a store that is up cannot take an operation: it is full, too slow, or moving the
// bucket to another shard. Any other error of a store is an outage. None holds a password, a token or a key.
var ErrOverloaded = errors.New("the store is overloaded")
