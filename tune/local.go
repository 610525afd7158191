package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/nvidia"
	"github.com/gaggle-ml/gaggle/internal/proc"
)

// Local runs trials on this machine, in the working folder. As many run at once as its cores and GPUs allow.
// Its GPUs are the entries of CUDA_VISIBLE_DEVICES, or if that is not set, all of NVIDIA's.
type Local struct{}

type localSession struct {
	id    string
	most  int
	env   []string
	slots chan string // each is a trial's CUDA_VISIBLE_DEVICES; nil if trials ask for no GPU
}

func (Local) open(_ context.Context, s site) (session, error) {
	cores := runtime.GOMAXPROCS(0)
	if s.CPUs > float64(cores) {
		return nil, fmt.Errorf("a trial asks for %v CPUs, and this machine has %d", s.CPUs, cores)
	}
	if _, err := exec.LookPath(s.Args[0]); err != nil && !strings.Contains(s.Args[0], "{") {
		return nil, err
	}
	l := &localSession{id: s.id, most: cmp.Or(s.parallel, cores)}
	if s.CPUs > 0 {
		fit := int(min(float64(cores)/s.CPUs+1e-9, 1<<16))
		l.most = min(cmp.Or(s.parallel, fit), fit)
	}
	if s.GPUs > 0 {
		devices := nvidia.Visible()
		slots := gpuSlots(devices, s.GPUs)
		if len(slots) == 0 {
			return nil, fmt.Errorf("a trial asks for %v GPUs, and this machine shows %d", s.GPUs, len(devices))
		}
		l.most, l.slots = min(l.most, len(slots)), make(chan string, len(slots))
		for _, slot := range slots {
			l.slots <- slot
		}
	}
	l.env = threadEnviron(cmp.Or(int(math.Ceil(s.CPUs)), cores/l.most, 1), s.CPUs > 0)
	if l.most < s.parallel {
		s.Notice(fmt.Sprintf("This machine has room for %d trials at once, and not %d.", l.most, s.parallel))
	}
	if n := proc.KillTagged(s.id); n > 0 {
		s.Notice(fmt.Sprintf("Ended %d processes that an earlier run of this search had left.", n))
	}
	return l, nil
}

// gpuSlots gives each device a first trial before any gets a second.
func gpuSlots(devices []string, each float64) (slots []string) {
	if each < 1 {
		return slices.Repeat(devices, int(min(1/each+1e-9, 1<<10)))
	}
	for n := int(each); len(devices) >= n; devices = devices[n:] {
		slots = append(slots, strings.Join(devices[:n], ","))
	}
	return slots
}

func (l *localSession) parallel() int { return l.most }

func (l *localSession) run(ctx context.Context, j job) error {
	cmd := exec.Command(j.args[0], j.args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = slices.Concat(l.env, j.env), j.stdout, j.stderr
	if l.slots != nil {
		slot := <-l.slots
		defer func() { l.slots <- slot }()
		cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+slot)
	}
	j.started()
	return proc.Run(ctx, cmd, l.id)
}

// threadEnviron adds threadVariables to this process's. They outrank what was inherited only if they were asked for.
func threadEnviron(threads int, asked bool) []string {
	if asked { // the last of a name counts
		return append(os.Environ(), threadVariables(threads)...)
	}
	return append(threadVariables(threads), os.Environ()...)
}

// threadVariables keep a trial to its cores. The last tells gaggle run that they are its own to share out.
func threadVariables(threads int) []string {
	return []string{fmt.Sprint("OMP_NUM_THREADS=", threads), fmt.Sprint("GOMAXPROCS=", threads), fmt.Sprint("GAGGLE_TRIAL_CPUS=", threads)}
}
