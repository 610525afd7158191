package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
)

// learn trains a ResNet-18 on seven shards over HTTP, and scores it on the eighth.
func (b *bench) learn() error {
	const (
		epochs         = "4"
		imageSize      = "96"
		accuracyTarget = 0.5 // among 12 classes
	)
	dir, err := b.photos(photoCount)
	if err != nil {
		return err
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()

	train := b.gaggle("train", "--model", "resnet18", "--image-size", imageSize,
		"--data", server.URL+"/photos-{000000..000006}.tar",
		"--val", server.URL+"/photos-000007.tar",
		"--epochs", epochs, "--schedule", "cosine",
		"--out", filepath.Join(b.dir, "learnt"))
	ours, err := b.run(train.withEnv("GAGGLE_CACHE=" + filepath.Join(b.dir, "cache")))
	if err != nil {
		return err
	}
	ourAccuracy, err := ours.number("accuracy")
	if err != nil {
		return err
	}

	peer, err := b.run(b.peer("torch", "learn_torch.py", dir, epochs, imageSize))
	if err != nil {
		return err
	}
	peerAccuracy, err := peer.number("accuracy")
	if err != nil {
		return err
	}

	accuracy := pairRow("resnet18 accuracy on unseen photos (PyTorch)", ourAccuracy, peerAccuracy)
	b.report.add(accuracy.atLeast(accuracyTarget))
	b.report.add(timeRow("  its seconds", ours.seconds, peer.seconds))
	return nil
}
