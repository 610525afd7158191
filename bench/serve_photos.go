package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// servePhotos loads ONNX classifiers with a JPEG file, beside Ray Serve on ONNX Runtime.
func (b *bench) servePhotos() error {
	targets := []float64{1.3, 2} // Gaggle's requests a second over Ray Serve's
	models, err := b.exportModels("resnet50", "mobilenetv3_large_100")
	if err != nil {
		return err
	}
	file, err := b.onePhoto()
	if err != nil {
		return err
	}
	photo, err := b.writeBody("photo.jpg", file)
	if err != nil {
		return err
	}
	for i, m := range models {
		if err := b.comparePhotoServers(m, photo, targets[i]); err != nil {
			return err
		}
	}
	return nil
}

// comparePhotoServers reports one model's rows. Both servers stay up throughout, and are loaded in turn.
func (b *bench) comparePhotoServers(m zooModel, photo body, target float64) error {
	const rounds = 3
	ray, err := b.startRay(b.peer("ray", "serve_photos_ray.py", m.file).withoutJemalloc()) // it slows Pillow
	if err != nil {
		return err
	}
	defer ray.stop()
	ours, err := b.startServer(m.file, "--name", modelName)
	if err != nil {
		return err
	}
	defer ours.stop()

	sides := func(connections, seconds int) []side[load] {
		loading := func(name string, wrk command) side[load] {
			return side[load]{name, func(int) (load, error) {
				l, err := b.measureLoad(wrk)
				time.Sleep(time.Duration(l.p99Micros) * time.Microsecond) // for the requests that wrk left behind
				return l, err
			}}
		}
		onRay := func(route string) command {
			return ray.beside(wrkCommand("http://127.0.0.1:8000/"+route, photo, connections, seconds))
		}
		return []side[load]{
			loading("Gaggle", wrkCommand(ours.predictURL, photo, connections, seconds)),
			loading("Ray Serve, 1 replica", onRay("threads")),
			loading("Ray Serve, 2 replicas", onRay("replicas")),
		}
	}
	if _, err := alternate(m.name+", warming up", 1, sides(16, 2)...); err != nil {
		return err
	}

	for _, load := range []struct{ connections, seconds int }{{1, 2}, {16, 4}} {
		what := fmt.Sprintf("%s, JPEG, %d at once", m.name, load.connections)
		readings, err := alternate(what, b.rounds(rounds), sides(load.connections, load.seconds)...)
		if err != nil {
			return err
		}
		b.reportLoads(what, readings, target)
	}
	return nil
}

// reportLoads adds rows for the rate and the 99th percentile. Each takes the better of Ray Serve's two settings.
func (b *bench) reportLoads(what string, readings [][]load, target float64) {
	medians := func(figure func(load) float64) []float64 {
		return column(readings, func(rounds []load) float64 { return median(column(rounds, figure)) })
	}
	rates := medians(func(l load) float64 { return l.perSecond })
	millis := medians(func(l load) float64 { return l.p99Micros / 1e3 })
	b.report.add(rateRow(what+", requests/s (Ray Serve)", rates[0], slices.Max(rates[1:])).ratioAtLeast(target))
	b.report.add(timeRow("  99th percentile, ms", millis[0], slices.Min(millis[1:])).ratioAtLeast(1))
}

// A rayServer is a running script of Ray Serve's, on a network of its own.
type rayServer struct{ cmd *exec.Cmd }

// startRay returns once the script has printed "ready". The caller must stop it.
func (b *bench) startRay(script command) (*rayServer, error) {
	c := script.withEnv("RAY_SERVE_THROUGHPUT_OPTIMIZED=1")
	if c.err != nil {
		return nil, c.err
	}
	var stderr strings.Builder
	cmd := b.prepare(c)
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it ends Ray's processes
	cmd.WaitDelay = 20 * time.Second
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if lines.Text() == "ready" {
			return &rayServer{cmd}, nil
		}
	}
	err = cmd.Wait()
	return nil, fmt.Errorf("%v ended before it was ready: %v\n%s", c, err, &stderr)
}

// beside returns a command that runs c on the server's network.
func (s *rayServer) beside(c command) command {
	c.args = slices.Concat([]string{"nsenter", "--net", "--target", fmt.Sprint(s.cmd.Process.Pid)}, c.args)
	return c
}

func (s *rayServer) stop() {
	_ = s.cmd.Cancel()
	_ = s.cmd.Wait()
}
