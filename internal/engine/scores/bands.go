package scores

// BandEnds has the greatest probability of each band of confidence. Models store counts by band, so it never changes.
var BandEnds = [...]float64{0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1}

// Band returns the band that a probability is in.
func Band(probability float64) (band int) {
	for band < len(BandEnds)-1 && probability > BandEnds[band] {
		band++
	}
	return band
}
