package transport

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// cpuTimeOnFirstCore runs f on a thread that may use only the first of the process's cores, and returns
// the CPU time that the thread spent. The thread ends with the calling goroutine.
func cpuTimeOnFirstCore(f func() error) (time.Duration, error) {
	runtime.LockOSThread()
	var allowed, first unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, err
	}
	for core := 0; first.Count() == 0; core++ {
		if allowed.IsSet(core) {
			first.Set(core)
		}
	}
	if err := unix.SchedSetaffinity(0, &first); err != nil {
		return 0, err
	}

	var before, after unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before); err != nil {
		return 0, err
	}
	if err := f(); err != nil {
		return 0, err
	}
	err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano()), err
}

// Even ranks that expect a core each, and so spin, may be put on one by the kernel.
func TestRanksOnOneCoreProgressWithoutBurningIt(t *testing.T) {
	const (
		exchanges = 200
		lateness  = 500 * time.Millisecond
		// A rank that spun while the other was late, or for a time slice in each exchange, would use more.
		budget = lateness / 2
	)
	for name, mode := range map[string]waitMode{"spin": waitSpin, "yield": waitYield} {
		t.Run(name, func(t *testing.T) {
			var ranks errgroup.Group
			for rank, m := range connectAll(t, listen(t, Config{}), listen(t, Config{Rank: 1})) {
				m.waitMode = mode
				m.Begin(t.Context(), tensor.U8)
				ranks.Go(func() error {
					spent, err := cpuTimeOnFirstCore(func() error {
						if rank == 1 {
							time.Sleep(lateness)
						}
						for range exchanges {
							m.Send(1-rank, []byte{1})
							m.Recv(1-rank, []byte{0})
							if err := m.Wait(); err != nil {
								return err
							}
						}
						return nil
					})
					if err != nil {
						return m.Fail(err)
					}
					if spent > budget {
						return fmt.Errorf("rank %d used %v of CPU time, want at most %v", rank, spent, budget)
					}
					return nil
				})
			}
			if err := ranks.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
}
