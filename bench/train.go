package main

// train times the ConvNet's training step on one thread.
func (b *bench) train() error {
	const (
		rounds = 5
		target = 6
	)
	for _, batch := range []string{"16", "64"} {
		ours := b.gaggle("bench", "train", "--model", "convnet", "--threads", "1", "--batch-size", batch)
		peer := b.peer("torch", "train_torch.py", "1", batch)
		err := b.compareRates("ConvNet training, batch "+batch, rounds, target,
			b.throughputOf("Gaggle", ours), b.throughputOf("PyTorch", peer))
		if err != nil {
			return err
		}
	}
	return nil
}
