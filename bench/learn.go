package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
)

// learn trains a ResNet-18 on shards over HTTP, and scores it on a shard that it has not seen. There are 12 classes.
func (b *bench) learn() error {
	const epochs, side, leastAccuracy = "4", "96", 0.5
	dir, err := b.photos(2000)
	if err != nil {
		return err
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	ours, err := b.oursWith([]string{"GAGGLE_CACHE=" + filepath.Join(b.dir, "cache")}, "train", "--model", "resnet18", "--image-size", side,
		"--data", server.URL+"/photos-{000000..000006}.tar", "--val", server.URL+"/photos-000007.tar",
		"--epochs", epochs, "--schedule", "cosine", "--out", filepath.Join(b.dir, "learnt"))
	if err != nil {
		return err
	}
	peer, err := b.peer("torch", "learn_torch.py", dir, epochs, side)
	if err != nil {
		return err
	}
	x := ours.result("accuracy")
	b.rows = append(b.rows,
		row{"resnet18 accuracy on unseen photos (PyTorch)", fmt.Sprintf("%.3f", x), fmt.Sprintf("%.3f", peer.result("accuracy")), "", fmt.Sprint("≥ ", leastAccuracy), x >= leastAccuracy},
		row{"  its seconds", fmt.Sprintf("%.0f", ours.seconds), fmt.Sprintf("%.0f", peer.seconds), fmt.Sprintf("%.3g×", peer.seconds/ours.seconds), "", true})
	return nil
}
