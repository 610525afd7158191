package dist

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/poll"
)

func variables(text string) environment {
	values := map[string]string{}
	for _, entry := range strings.Fields(text) {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestEnvironment(t *testing.T) {
	const (
		two   = "RANK=1 WORLD_SIZE=2 "
		mpi   = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=77 "
		batch = "SLURM_JOB_ID=12 SLURM_PROCID=0 SLURM_NTASKS=8 "
		srun  = batch + "SLURM_STEP_ID=3 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NODELIST=node[001,007-015],gpu3 "
	)
	for env, want := range map[string]string{
		"":                                    "0/1  10m0s",
		"WORLD_SIZE=1":                        "0/1  10m0s",
		"GAGGLE_TIMEOUT=3s":                   "0/1  3s",
		"GAGGLE_TIMEOUT=30":                   "0/1  30s",
		"GAGGLE_TRANSPORT=TCP":                "tcp=true",
		two + "MASTER_ADDR=a MASTER_PORT=5":   "1/2 a:5 10m0s oneHost=false",
		two + "MASTER_ADDR=::1 MASTER_PORT=5": "oneHost=true",
		two + "MASTER_ADDR=a MASTER_PORT=5 LOCAL_WORLD_SIZE=2":                "1/2 127.0.0.1:5 10m0s oneHost=true",
		two + "MASTER_ADDR=a MASTER_PORT=5 TORCHELASTIC_USE_AGENT_STORE=True": "served=true",
		two + "MASTER_ADDR=localhost MASTER_PORT=5 LOCAL_WORLD_SIZE=1":        "oneHost=false",
		two + "MASTER_ADDR=[::1] MASTER_PORT=5":                               "1/2 [::1]:5",

		mpi + "OMPI_COMM_WORLD_LOCAL_SIZE=4":       "gaggle-store-",
		mpi + "OMPI_COMM_WORLD_LOCAL_SIZE=2":       "set MASTER_ADDR to the host of rank 0, where the 4 ranks meet, and MASTER_PORT",
		mpi + srun + "MASTER_ADDR=a MASTER_PORT=5": "2/4 a:5 10m0s oneHost=false served=false tcp=false job=77",
		mpi + two + "MASTER_ADDR=a MASTER_PORT=5":  "1/2 a:5",
		"PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2":  "set MASTER_PORT",
		batch: "0/1 ",
		srun:  "5/6 node001:2",
		srun + "WORLD_SIZE=6 PMI_RANK=1 MASTER_PORT=5":                            "5/6 node001:5 10m0s oneHost=false served=false tcp=false job=12.3",
		srun + "SLURM_STEP_NODELIST=r[2-3]n[10-11] MASTER_PORT=5":                 "r2n10:5",
		srun + "SLURM_STEP_NODELIST=a,b[1-2] MASTER_PORT=5":                       " a:5",
		srun + "SLURM_STEP_NUM_TASKS=":                                            "5/8 node001:2",
		srun + "SLURM_STEP_NUM_NODES=1":                                           "gaggle-store-",
		"JOB_COMPLETION_INDEX=1":                                                  "set WORLD_SIZE to the number of ranks (in the Job's env)",
		"JOB_COMPLETION_INDEX=1 WORLD_SIZE=1":                                     "JOB_COMPLETION_INDEX and WORLD_SIZE disagree",
		"JOB_COMPLETION_INDEX=1 WORLD_SIZE=3 MASTER_ADDR=job-0.svc MASTER_PORT=5": "1/3 job-0.svc:5",

		"RANK=1":                                "set WORLD_SIZE",
		"WORLD_SIZE=2":                          "set RANK",
		two:                                     "set MASTER_ADDR",
		two + "MASTER_ADDR=a":                   "set MASTER_PORT",
		two + "MASTER_ADDR=a MASTER_PORT=70000": "expected 1 to 65535",
		"RANK=x WORLD_SIZE=2":                   `RANK: expected this process's rank, found "x"`,
		"RANK=2 WORLD_SIZE=2":                   "expected a rank from 0 to 1, found 2",
		"RANK=0 WORLD_SIZE=0":                   "ranks, found 0",
		"GAGGLE_TIMEOUT=soon":                   "GAGGLE_TIMEOUT: expected",
		"GAGGLE_TRANSPORT=udp":                  "GAGGLE_TRANSPORT: expected",
	} {
		s, err := Config{}.resolve(variables(env))
		got := fmt.Sprintf("%d/%d %s %v oneHost=%v served=%v tcp=%v job=%s",
			s.Rank, s.Size, s.storeAddr, s.Timeout, s.oneHost, s.launcherServes, s.TCPOnly, s.Job)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", env, got, want)
		}
	}
}

func TestExplicitRankKeepsTheLaunchersJob(t *testing.T) {
	const srun = "SLURM_JOB_ID=12 SLURM_STEP_ID=3 SLURM_PROCID=0 SLURM_STEP_NODELIST=node[1-2] MASTER_PORT=5 "
	for env, want := range map[string]string{
		srun + "SLURM_STEP_NUM_TASKS=2":                                      "1/2 node1:5 oneHost=false job=12.3.",
		srun + "SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1":               "1/2 127.0.0.1:5 oneHost=true job=12.3.",
		srun + "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NUM_NODES=1 MASTER_ADDR=a": "1/2 a:5 oneHost=false job=.",
		"RANK=x WORLD_SIZE=y MASTER_ADDR=a MASTER_PORT=5":                    "1/2 a:5 oneHost=false job=.",
	} {
		s, err := Config{Rank: 1, Size: 2}.resolve(variables(env))
		if got := fmt.Sprintf("%d/%d %s oneHost=%v job=%s.", s.Rank, s.Size, s.storeAddr, s.oneHost, s.Job); got != want || err != nil {
			t.Errorf("%s gives %q and error %v, want %q", env, got, err, want)
		}
	}
}

func FuzzEnvironment(f *testing.F) {
	f.Add("RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=5 GAGGLE_TIMEOUT=1s GAGGLE_TRANSPORT=tcp")
	f.Add("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=n[01-02,7],m SLURM_JOB_ID=1")
	f.Fuzz(func(t *testing.T, env string) {
		if s, err := (Config{}).resolve(variables(env)); err == nil && (s.Rank < 0 || s.Rank >= s.Size || s.Timeout <= 0) {
			t.Errorf("accepted %+v", s)
		}
	})
}

func listen(t *testing.T) *store.Server {
	server, err := store.Listen("127.0.0.1:0")
	succeed(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func masterVariables(server *store.Server) string {
	return "MASTER_ADDR=127.0.0.1 MASTER_PORT=" + strings.TrimPrefix(server.Addr(), "127.0.0.1:")
}

func joinWith(ctx context.Context, env string) (*Group, error) {
	s, err := Config{}.resolve(variables(env))
	if err != nil {
		return nil, err
	}
	return s.join(ctx)
}

func joinAndSum(ctx context.Context, env string) error {
	g, err := joinWith(ctx, env)
	if err != nil {
		return err
	}
	return errors.Join(sumRanks(ctx, g), g.Close())
}

func TestRankZeroServesTheStore(t *testing.T) {
	// The system hands out no port in this range, so nothing takes it while it is free.
	var server *store.Server
	for tries, err := 0, error(nil); server == nil; tries++ {
		if server, err = store.Listen(fmt.Sprint("127.0.0.1:", 20_000+rand.IntN(9000))); tries == 20 {
			succeed(t, err)
		}
	}
	env := "GAGGLE_TIMEOUT=20s WORLD_SIZE=3 " + masterVariables(server)
	allMention(t, []error{joinAndSum(t.Context(), env+" RANK=0")}, "MASTER_PORT", "in use")
	succeed(t, server.Close())
	succeed(t, each(3, func(rank int) (err error) {
		for range 3 { // a fast rank meets the last round's store
			err = errors.Join(err, joinAndSum(t.Context(), fmt.Sprint(env, " RANK=", rank)))
		}
		return err
	})...)
}

func TestJobsShareAStore(t *testing.T) {
	t.Parallel()
	env := "TORCHELASTIC_USE_AGENT_STORE=True " + masterVariables(listen(t))
	for _, size := range []int{4, 2} { // the second finds the keys of the first
		succeed(t, each(2*size, func(i int) error {
			return joinAndSum(t.Context(), fmt.Sprintf("%s WORLD_SIZE=%d RANK=%d GAGGLE_JOB=job%d", env, size, i/2, i%2))
		})...)
	}
}

func TestTokensKeepJobsApart(t *testing.T) {
	t.Parallel()
	env := "TORCHELASTIC_USE_AGENT_STORE=True GAGGLE_TIMEOUT=1m WORLD_SIZE=2 " + masterVariables(listen(t))
	succeed(t, each(4, func(i int) error {
		time.Sleep(time.Duration(i) * 30 * time.Millisecond) // both invitations come first
		return joinAndSum(t.Context(), fmt.Sprintf("%s RANK=%d GAGGLE_TOKEN=token%d", env, i/2, i%2))
	})...)
}

func TestAStoreFolderIsReused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	join := func(size int) func(int) settings {
		return func(rank int) settings {
			s, err := Config{Rank: rank, Size: size, Store: store.File{Dir: dir}, Timeout: patience}.resolve(variables(""))
			succeed(t, err)
			return s
		}
	}
	// The first job is still alive, and the second has ended, when the next finds its address.
	first := joinAll(t, 4, join(4))
	for range 2 {
		succeed(t, runLocal(t.Context(), 2, func(rank int) settings {
			time.Sleep(time.Duration(1-rank) * 30 * time.Millisecond)
			return join(2)(rank)
		}, sumRanks))
	}
	succeed(t, each(4, func(rank int) error { return sumRanks(t.Context(), first[rank]) })...)

	for rank, want := range []string{"rank 0 cannot write to the store", "rank 1 cannot read the store"} {
		_, err := Join(t.Context(), Config{Rank: rank, Size: 2, Store: store.File{Dir: os.DevNull + "/store"}, Timeout: patience})
		allMention(t, []error{err}, want, "not a directory")
	}
}

func TestJobsOnOneHostNeedNoAddress(t *testing.T) {
	t.Parallel()
	succeed(t, each(6, func(i int) error {
		const env = "OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 OMPI_COMM_WORLD_RANK=%d PMIX_NAMESPACE=%d.%d"
		return joinAndSum(t.Context(), fmt.Sprintf(env, i/2, os.Getpid(), i%2))
	})...)
}

func TestOutsidersDisturbNothing(t *testing.T) {
	t.Parallel()
	env := "TORCHELASTIC_USE_AGENT_STORE=True GAGGLE_TOKEN=ours WORLD_SIZE=2 " + masterVariables(listen(t))
	first := make(chan error)
	go func() { first <- joinAndSum(t.Context(), env+" RANK=0") }()
	allMention(t, []error{joinAndSum(t.Context(), env+" RANK=1 GAGGLE_TOKEN=theirs GAGGLE_TIMEOUT=200ms")}, "GAGGLE_TOKEN")
	allMention(t, []error{joinAndSum(t.Context(), env+" RANK=1 WORLD_SIZE=3")}, "rank 0 has 2, but rank 1 has 3")
	succeed(t, joinAndSum(t.Context(), env+" RANK=1"), <-first)
}

func TestAbsentRankIsNamed(t *testing.T) {
	for _, present := range [][]int{{0, 1, 3}, {1, 2, 3}} {
		t.Run(fmt.Sprint(present), func(t *testing.T) {
			t.Parallel()
			settingsOf := shm.settings(4)
			allMention(t, each(3, func(i int) error {
				s := settingsOf(present[i])
				s.Timeout = 2 * time.Second
				_, err := s.join(t.Context())
				return err
			}), fmt.Sprintf("dist: rank %d did not reach Join within 2s", 2-2*present[0]))
		})
	}
}

func TestJoinCanBeCancelled(t *testing.T) {
	for rank := range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := shm.settings(2)(rank).join(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("rank %d got %v", rank, err)
		}
	}
}

// A routedStore pretends to have been reached from an address.
type routedStore struct {
	store.Store
	local string
}

func (s routedStore) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.ParseIP(s.local)} }
func (s routedStore) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP("192.0.2.1")} }

func TestRoute(t *testing.T) {
	for _, c := range []struct {
		settings
		store store.Store
		want  string
	}{
		{settings{}, routedStore{local: "192.0.2.7"}, "{192.0.2.7 192.0.2.1 false}"},
		{settings{}, store.Prefix{Store: routedStore{local: "192.0.2.7"}}, "{192.0.2.7 192.0.2.1 false}"},
		{settings{}, routedStore{local: "127.0.0.1"}, "{127.0.0.1 192.0.2.1 true}"},
		{settings{oneHost: true}, routedStore{local: "192.0.2.7"}, "{127.0.0.1 invalid IP false}"},
		{settings{}, new(store.Memory), "{127.0.0.1 invalid IP false}"},
		{settings{addr: "192.0.2.9"}, new(store.Memory), "{192.0.2.9 invalid IP true}"},
	} {
		if route, err := c.route(t.Context(), c.store); err != nil || fmt.Sprint(route) != c.want {
			t.Errorf("got %v and error %v, want %s", route, err, c.want)
		}
	}
}

func TestTheShellOfSrunIsToldWhoIsMissing(t *testing.T) {
	t.Parallel()
	s, err := Config{Timeout: time.Second}.resolve(variables(fmt.Sprint(
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=a SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID=", os.Getpid())))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	notice := ""
	_, err = s.join(poll.WithNotice(ctx, func(text string) { notice = text; cancel() }))
	if err == nil || !strings.Contains(notice, "rank 1") || !strings.Contains(notice, "RANK=0 WORLD_SIZE=1") {
		t.Errorf("got %v after the notice %q", err, notice)
	}
}
