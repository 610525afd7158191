package data

// An Encoded is an [Example] whose image is still a file.
type Encoded struct {
	File  []byte
	Label int
}

// EncodedOf returns a dataset's samples before their images are decoded, in the same order, or nil if it stores pixels.
// A [Loader] reads these where it can, so as to decode no more of an image than its crop needs.
//
// It returns nil for a type from outside this module. One that embeds a dataset has that one's methods, but its own
// Read may give other images.
func EncodedOf[T any](d Dataset[T]) Dataset[Encoded] {
	stored, ok := d.(interface{ Encoded() Dataset[Encoded] })
	if !ok || !isOwn(d) {
		return nil
	}
	return stored.Encoded()
}

func (s subset[T]) Encoded() Dataset[Encoded] {
	encoded := EncodedOf(s.of)
	if encoded == nil {
		return nil
	}
	return subset[Encoded]{encoded, s.rows}
}

func (s sharded[T]) Encoded() Dataset[Encoded] { return EncodedOf(s.Dataset) }
