package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// bucket times an epoch from a bucket, with the cache warm, against one from disk. The model is the ConvNet, so that
// little arithmetic hides the reading.
func (b *bench) bucket() error {
	const (
		rounds = 5
		target = 1.1
	)
	dir := filepath.Join(b.dir, "bucket")
	if err := b.writeBucketData(dir); err != nil {
		return err
	}
	beside, stop, err := b.startBucket(dir)
	if err != nil {
		return err
	}
	defer stop()

	epochFrom := func(name, data string) side[float64] {
		return side[float64]{name, func(int) (float64, error) {
			out := filepath.Join(b.dir, "bucket-run")
			defer os.RemoveAll(out)
			train := b.gaggle("train", "--data", data, "--epochs", "1", "--out", out)
			r, err := b.run(beside(train).withEnv("GAGGLE_CACHE=" + filepath.Join(b.dir, "bucket-cache")))
			return r.seconds, err
		}}
	}
	for _, kind := range []string{"shards", "files"} {
		sides := []side[float64]{
			epochFrom("bucket", "s3://"+peers.Bucket+"/"+kind),
			epochFrom("disk", filepath.Join(dir, kind)),
		}
		if _, err := alternate("filling the cache with "+kind, 1, sides...); err != nil {
			return err
		}
		seconds, err := alternate("an epoch of "+kind, b.rounds(rounds), sides...)
		if err != nil {
			return err
		}
		what := fmt.Sprintf("An epoch of %s in a bucket, s (on disk)", kind)
		b.report.add(costRow(what, median(seconds[0]), median(seconds[1])).ratioAtMost(target))
	}
	return nil
}

// writeBucketData writes the same photos twice in dir: as "files" in a folder for each class, and as "shards".
func (b *bench) writeBucketData(dir string) error {
	photos, err := b.photos(photoCount)
	if err != nil {
		return err
	}
	shards, err := wds.Open(b.ctx, filepath.Join(photos, photoIndex), wds.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = shards.Close() }()
	var sample wds.Sample
	for row := range shards.Len() {
		if err := shards.Read(b.ctx, row, &sample); err != nil {
			return err
		}
		fields := map[string][]byte{}
		for _, f := range sample.Fields {
			fields[f.Name] = f.Data
		}
		class := filepath.Join(dir, "files", string(fields["cls"]))
		if err := os.MkdirAll(class, 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(class, sample.Key+".jpg"), fields["jpg"], 0o666); err != nil {
			return err
		}
	}
	_, err = b.run(b.gaggle("data", "pack", filepath.Join(dir, "files"), "-o", filepath.Join(dir, "shards"),
		"--shard-samples", "250"))
	return err
}

// startBucket runs serveBucket on a network of its own. The function beside puts a command on that network too.
func (b *bench) startBucket(dir string) (beside func(command) command, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	server := b.prepare(offline(newCommand(self, "-serve-bucket", dir)))
	server.Stderr = os.Stderr
	input, err := server.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := server.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	server.Cancel = input.Close // a kill would leave MinIO running
	if err := server.Start(); err != nil {
		return nil, nil, err
	}
	stop = func() {
		input.Close()
		_ = server.Wait()
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		stop()
		return nil, nil, fmt.Errorf("MinIO did not start: %w", err)
	}

	return func(c command) command {
		c.args = slices.Concat([]string{"nsenter", "--net", "--target", fmt.Sprint(server.Process.Pid)}, c.args)
		for name, value := range new(peers.MinIO).Env() {
			c = c.withEnv(name + "=" + value)
		}
		return c
	}, stop, nil
}

// serveBucket puts a folder in a real server's bucket, prints a line, and serves until its standard input ends.
func serveBucket(dir string) error {
	ctx := context.Background()
	server, err := peers.StartMinIO(ctx, dir+"-server")
	if err != nil {
		return err
	}
	defer server.Kill()
	if _, err := server.Upload(ctx, dir, ""); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
