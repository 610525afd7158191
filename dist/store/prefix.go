package store

import "context"

// Prefix is a view of a Store in which every key begins with Name and a slash, so that several users can share it.
type Prefix struct {
	Name  string
	Store Store
}

// Set gives key a value.
func (p Prefix) Set(ctx context.Context, key string, value []byte) error {
	return p.Store.Set(ctx, p.Name+"/"+key, value)
}

// Get waits until key has a value, and returns it.
func (p Prefix) Get(ctx context.Context, key string) ([]byte, error) {
	return p.Store.Get(ctx, p.Name+"/"+key)
}

// Unwrap returns the Store beneath, from which a rank may learn its own address.
func (p Prefix) Unwrap() Store { return p.Store }
