package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/proc"
	"github.com/gaggle-ml/gaggle/internal/proc/nvidia"
)

// Local runs trials on this machine, in the working folder. As many run at once as its cores and GPUs allow.
// Its GPUs are the entries of CUDA_VISIBLE_DEVICES, or if that is not set, all of NVIDIA's.
type Local struct{}

// A localSession runs each job as a child of this process.
type localSession struct {
	id          string // of the search
	maxParallel int
	env         []string    // of every job
	freeGPUs    chan string // each is a CUDA_VISIBLE_DEVICES for one job; nil if trials ask for no GPU
}

func (Local) open(_ context.Context, c sessionConfig) (session, error) {
	cores := runtime.GOMAXPROCS(0)
	if c.CPUs > float64(cores) {
		return nil, fmt.Errorf("a trial asks for %v CPUs, and this machine has %d", c.CPUs, cores)
	}
	if program := c.Args[0]; !strings.Contains(program, "{") { // or else it differs from trial to trial
		if _, err := exec.LookPath(program); err != nil {
			return nil, err
		}
	}

	s := &localSession{id: c.id, maxParallel: cmp.Or(c.parallel, cores)}
	if c.CPUs > 0 {
		capacity := wholeTrials(float64(cores)/c.CPUs, 1<<16)
		s.maxParallel = min(cmp.Or(c.parallel, capacity), capacity)
	}
	if c.GPUs > 0 {
		devices := nvidia.Visible()
		slots := gpuSlots(devices, c.GPUs)
		if len(slots) == 0 {
			return nil, fmt.Errorf("a trial asks for %v GPUs, and this machine shows %d", c.GPUs, len(devices))
		}
		s.maxParallel = min(s.maxParallel, len(slots))
		s.freeGPUs = make(chan string, len(slots))
		for _, slot := range slots {
			s.freeGPUs <- slot
		}
	}
	threads := cmp.Or(int(math.Ceil(c.CPUs)), cores/s.maxParallel, 1)
	s.env = environWithThreads(threads, c.CPUs > 0)

	if s.maxParallel < c.parallel {
		c.Notice(fmt.Sprintf("This machine has room for %d trials at once, and not %d.", s.maxParallel, c.parallel))
	}
	killed := proc.KillTagged(c.id)
	if killed > 0 {
		c.Notice(fmt.Sprintf("Ended %d processes that an earlier run of this search had left.", killed))
	}
	return s, nil
}

// gpuSlots returns a CUDA_VISIBLE_DEVICES for each trial that fits on the devices.
// Where trials share a device, each device comes once before any comes again.
func gpuSlots(devices []string, perTrial float64) []string {
	if perTrial < 1 {
		return slices.Repeat(devices, wholeTrials(1/perTrial, 1<<10))
	}
	var slots []string
	for n := int(perTrial); len(devices) >= n; devices = devices[n:] {
		slots = append(slots, strings.Join(devices[:n], ","))
	}
	return slots
}

func (s *localSession) parallel() int { return s.maxParallel }

func (s *localSession) run(ctx context.Context, j job) error {
	cmd := exec.Command(j.args[0], j.args[1:]...)
	cmd.Env = slices.Concat(s.env, j.env)
	cmd.Stdout, cmd.Stderr = j.stdout, j.stderr
	if s.freeGPUs != nil {
		slot := <-s.freeGPUs
		defer func() { s.freeGPUs <- slot }()
		cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+slot)
	}
	j.started()
	return proc.Run(ctx, cmd, s.id)
}
