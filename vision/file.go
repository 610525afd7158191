package vision

import "sync"

// ApplyFile is [Decode] and then [Preprocess.Apply], but of a JPEG it decodes only the part that the input needs.
// That changes no value, unless Reduce is set.
func (p Preprocess) ApplyFile(dst []float32, file []byte) error {
	return p.applyFile(dst, file, func(width, height int) (view, error) { return p.centreView(width, height), nil })
}

// AugmentFile is to [Preprocess.Augment] what ApplyFile is to Apply.
func (p Preprocess) AugmentFile(dst []float32, file []byte, a Augmentation, seed uint64) error {
	return p.applyFile(dst, file, func(width, height int) (view, error) { return p.randomView(width, height, a, seed) })
}

// decoded lets calls reuse the memory of each other's pixels.
var decoded = sync.Pool{New: func() any { return new(Image) }}

// recycle returns an image to the pool, unless it is a small one in the memory of a huge one.
// A stream of small images would otherwise keep that memory for ever.
func recycle(m *Image) {
	const huge = 64 << 20
	if cap(m.Pix) < huge || len(m.Pix) > cap(m.Pix)/4 {
		decoded.Put(m)
	}
}

func (p Preprocess) applyFile(dst []float32, file []byte, choose viewer) error {
	kernels, err := p.prepare(dst)
	if err != nil {
		return err
	}
	m := decoded.Get().(*Image)
	defer recycle(m)
	v, err := p.decodeView(m, file, choose)
	if err != nil {
		return err
	}
	p.transform(kernels, dst, m, v)
	return nil
}

// decodeView chooses the view of a file's picture, and sets dst to pixels that cover it.
func (p Preprocess) decodeView(dst *Image, file []byte, choose viewer) (view, error) {
	if isJPEG(file) {
		return p.decodeJPEGView(dst, file, choose)
	}
	if err := Decode(dst, file); err != nil {
		return view{}, err
	}
	return choose(dst.Width, dst.Height)
}
