package dist

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// A launcher is a program that starts ranks, known by the environment variables that it sets for them.
type launcher struct {
	rankVar      string
	sizeVar      string
	localSizeVar string   // holds the number of ranks on this host
	markerVar    string   // if named, it must be set too: rankVar alone does not show that this launcher is at work
	jobVars      []string // together, they tell the job from others
	hint         string   // says in errors how to pass a variable to the ranks
	lateHint     string   // says why ranks may never come, and what to do then
}

const slurmHostsVar = "SLURM_STEP_NODELIST"

// launchers is in order of preference. One launcher may start another, and the innermost is right.
var launchers = []launcher{
	{ // gaggle run, torchrun, and ranks started by hand
		rankVar:      "RANK",
		sizeVar:      "WORLD_SIZE",
		localSizeVar: "LOCAL_WORLD_SIZE",
		jobVars:      []string{"TORCHELASTIC_RUN_ID"},
	},
	{ // Open MPI's mpirun
		rankVar:      "OMPI_COMM_WORLD_RANK",
		sizeVar:      "OMPI_COMM_WORLD_SIZE",
		localSizeVar: "OMPI_COMM_WORLD_LOCAL_SIZE",
		jobVars:      []string{"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"},
		hint:         " (with mpirun -x)",
	},
	{ // MPICH's and Intel's mpirun
		rankVar:      "PMI_RANK",
		sizeVar:      "PMI_SIZE",
		localSizeVar: "MPI_LOCALNRANKS",
		markerVar:    "MPI_LOCALNRANKS", // Slurm can set PMI_RANK too
	},
	{ // Slurm's srun
		rankVar:   "SLURM_PROCID",
		sizeVar:   "SLURM_STEP_NUM_TASKS",
		markerVar: slurmHostsVar, // a batch script has SLURM_PROCID too, but is not a step
		jobVars:   []string{"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
		// No variable tells that shell from a real step: SLURM_PTY_PORT is inherited by those that it starts.
		lateHint: "In the shell of srun --pty no other rank runs: use srun there, or set RANK=0 WORLD_SIZE=1.",
	},
	{ // a Kubernetes Indexed Job
		rankVar: "JOB_COMPLETION_INDEX",
		sizeVar: "WORLD_SIZE",
		hint:    " (in the Job's env)",
	},
}

func (l launcher) isSlurm() bool { return l.markerVar == slurmHostsVar }

// An environment looks up variables, as [os.Getenv] does.
type environment func(string) string

// launcher returns the one that started this process, or the zero launcher.
func (env environment) launcher() launcher {
	for _, l := range launchers {
		marked := l.markerVar == "" || env(l.markerVar) != ""
		if env(l.rankVar) == "" || !marked {
			continue
		}
		if l.isSlurm() && env(l.sizeVar) == "" {
			l.sizeVar = "SLURM_NTASKS"
		}
		return l
	}

	// The ranks of a job of several must not each go on alone. This launcher will report that RANK is missing.
	if size := env("WORLD_SIZE"); size != "" && size != "1" {
		return launchers[0]
	}
	return launcher{}
}

// number returns the integer in a variable. meaning says in errors what the variable should hold.
func (env environment) number(name, meaning string) (int, error) {
	text := env(name)
	if text == "" {
		return 0, fmt.Errorf("set %s to %s", name, meaning)
	}
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s: expected %s, found %q", name, meaning, text)
	}
	return n, nil
}

// readRankAndSize takes them from l's variables. With no launcher, the process is a group of one.
func (s *settings) readRankAndSize(env environment, l launcher) error {
	if l.rankVar == "" {
		s.Size = 1
		return nil
	}
	rank, err := env.number(l.rankVar, "this process's rank")
	if err != nil {
		return err
	}
	size, err := env.number(l.sizeVar, "the number of ranks"+l.hint)
	if err != nil {
		return err
	}
	if size >= 1 && rank >= size {
		return fmt.Errorf("expected a rank from 0 to %d, found %d: %s and %s disagree", size-1, rank, l.rankVar, l.sizeVar)
	}
	s.Rank, s.Size = rank, size
	return nil
}

// readJob takes from l's variables the name of its job, unless there is one already, and whether it is on one host.
func (s *settings) readJob(env environment, l launcher) {
	var parts []string
	for _, name := range l.jobVars {
		if part := env(name); part != "" {
			parts = append(parts, part)
		}
	}
	s.Job = cmp.Or(s.Job, strings.Join(parts, "."))

	allLocal := env(l.localSizeVar) == env(l.sizeVar)
	s.oneHost = allLocal || (l.isSlurm() && env("SLURM_STEP_NUM_NODES") == "1")
}

// Under Slurm, a job that is given no MASTER_PORT derives one in this range,
// which lies below the ports that the system and torchrun hand out.
const (
	firstDerivedPort = 20_000
	derivedPorts     = 9_000
)

// chooseStoreAddr decides where the ranks meet. That is MASTER_ADDR and MASTER_PORT, unless the launcher tells enough
// for every rank to derive the same address without them.
func (s *settings) chooseStoreAddr(env environment, l launcher) error {
	s.launcherServes = env("TORCHELASTIC_USE_AGENT_STORE") == "True"
	jobHash := sha256.Sum256(fmt.Append(nil, os.Getuid(), " ", s.Job))
	hasPort := env("MASTER_PORT") != ""

	host := env("MASTER_ADDR")
	switch {
	case s.launcherServes:
		// The store is where the launcher says.
	case s.oneHost && !hasPort && s.Job != "":
		s.storeAddr = localSocket(fmt.Sprintf("gaggle-store-%x", jobHash[:12]))
		return nil
	case s.oneHost:
		host = "127.0.0.1"
	case l.isSlurm():
		host = cmp.Or(host, firstHost(env(slurmHostsVar)))
	}
	if host == "" {
		advice := fmt.Sprintf("set MASTER_ADDR to the host of rank 0, where the %d ranks meet", s.Size)
		if !hasPort && !l.isSlurm() {
			advice += ", and MASTER_PORT to a free port there"
		}
		return errors.New(advice + l.hint)
	}
	host = strings.Trim(host, "[] ")

	port := firstDerivedPort + int(binary.LittleEndian.Uint32(jobHash[:])%derivedPorts)
	if hasPort || !l.isSlurm() {
		var err error
		port, err = env.masterPort(l)
		if err != nil {
			return err
		}
	}
	s.storeAddr = net.JoinHostPort(host, strconv.Itoa(port))

	// A store on loopback shows that no other host is coming, unless the launcher says that one is.
	// The name is not resolved, since a host's own name may resolve to loopback.
	loopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	localSize, err := strconv.Atoi(env(l.localSizeVar))
	otherHosts := err == nil && localSize < s.Size
	if loopback && !otherHosts {
		s.oneHost = true
	}
	return nil
}

func (env environment) masterPort(l launcher) (int, error) {
	port, err := env.number("MASTER_PORT", "a free port on the host of rank 0"+l.hint)
	if err != nil {
		return 0, err
	}
	if port < 1 || port > 65535 {
		return 0, fmt.Errorf("MASTER_PORT: expected 1 to 65535, found %d", port)
	}
	return port, nil
}

// localSocket returns the address of a Unix socket. On Linux it needs no file, and so leaves none behind.
func localSocket(name string) string {
	if runtime.GOOS == "linux" {
		return "@" + name
	}
	return filepath.Join(os.TempDir(), name)
}

// hostRange matches a bracketed list of ranges, and captures its first number.
var hostRange = regexp.MustCompile(`\[([^-,\]]*)[^\]]*\]`)

// firstHost returns the first in one of Slurm's lists: node001 from node[001,007-015],gpu3.
func firstHost(list string) string {
	first, _, _ := strings.Cut(hostRange.ReplaceAllString(list, "$1"), ",")
	return first
}
