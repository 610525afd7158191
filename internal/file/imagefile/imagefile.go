// Package imagefile holds what vision, data and train share about image files, and users do not need: their digests,
// the names of formats that cannot be read, and the versions of the decoder.
package imagefile

// DecoderVersion changes whenever vision.Decode or Preprocess.Apply gives another result for the same file, so that
// what was computed from an image and stored can be told apart.
const DecoderVersion = 2

// LegacyChannels, as the Channels of an empty vision.Image, makes the next vision.Decode into it read as Gaggle's first
// release did: JPEG by Go's own decoder, with orientation and transparency ignored. It is only for comparing with
// stored checksums of pixels. The request lies in the destination so that it reaches Decode through any dataset,
// a user's own too.
const LegacyChannels = -1

// Has16Bits reports whether a file has samples of 16 bits, of which vision.Decode keeps the high 8.
// Package vision sets it.
var Has16Bits func(file []byte) bool
