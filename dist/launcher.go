package dist

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// A launcher is a program that starts ranks, known by the variables that it sets for them.
type launcher struct {
	rank, size string
	sign       string   // if rank alone does not show that it started this process, this does
	localSize  string   // the ranks on this host
	job        []string // together, they tell the job from others
	advice     string   // on how to pass a variable to the ranks
}

// launchers is in order of preference: they nest, and the innermost is right.
var launchers = []launcher{
	// gaggle run, torchrun, and ranks started by hand.
	{rank: "RANK", size: "WORLD_SIZE", localSize: "LOCAL_WORLD_SIZE", job: []string{"TORCHELASTIC_RUN_ID"}},
	{
		rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", localSize: "OMPI_COMM_WORLD_LOCAL_SIZE",
		job: []string{"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"}, advice: " (with mpirun -x)",
	},
	// MPICH's and Intel's mpirun. Slurm can set PMI_RANK too.
	{rank: "PMI_RANK", size: "PMI_SIZE", sign: "MPI_LOCALNRANKS", localSize: "MPI_LOCALNRANKS"},
	// srun. A batch script has SLURM_PROCID too, but is not a step.
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", sign: slurmHosts, job: []string{"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
	// A Kubernetes Indexed Job.
	{rank: "JOB_COMPLETION_INDEX", size: "WORLD_SIZE", advice: " (in the Job's env)"},
}

const slurmHosts = "SLURM_STEP_NODELIST"

// An environment looks up variables.
type environment func(string) string

// launcher returns the one that started this process, or the zero launcher.
func (env environment) launcher() launcher {
	for _, l := range launchers {
		if env(l.rank) != "" && env(cmp.Or(l.sign, l.rank)) != "" {
			if l.sign == slurmHosts && env(l.size) == "" {
				l.size = "SLURM_NTASKS"
			}
			return l
		}
	}
	if cmp.Or(env("WORLD_SIZE"), "1") != "1" { // a job of several, whose ranks must not each go on alone
		return launchers[0]
	}
	return launcher{}
}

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

// askPlace takes the rank and the size from l.
func (s *settings) askPlace(env environment, l launcher) (err error) {
	if l.rank == "" {
		s.Size = 1
		return nil
	}
	if s.Rank, err = env.number(l.rank, "this process's rank"); err != nil {
		return err
	}
	if s.Size, err = env.number(l.size, "the number of ranks"+l.advice); err != nil {
		return err
	}
	if s.Size >= 1 && s.Rank >= s.Size {
		return fmt.Errorf("expected a rank from 0 to %d, found %d: %s and %s disagree", s.Size-1, s.Rank, l.rank, l.size)
	}
	return nil
}

// askJob takes from l the name of its job, and whether that is on one host.
func (s *settings) askJob(env environment, l launcher) {
	var job []string
	for _, name := range l.job {
		if part := env(name); part != "" {
			job = append(job, part)
		}
	}
	s.Job = cmp.Or(s.Job, strings.Join(job, "."))
	s.oneHost = env(l.localSize) == env(l.size) || l.sign == slurmHosts && env("SLURM_STEP_NUM_NODES") == "1"
}

// findMaster chooses the address of the store.
func (s *settings) findMaster(env environment, l launcher) (err error) {
	host, hasPort := env("MASTER_ADDR"), env("MASTER_PORT") != ""
	s.served = env("TORCHELASTIC_USE_AGENT_STORE") == "True"
	digest := sha256.Sum256(fmt.Append(nil, os.Getuid(), " ", s.Job))
	port := 20_000 + int(binary.LittleEndian.Uint32(digest[:])%9_000) // below those that the system and torchrun hand out
	switch {
	case s.served:
	case s.oneHost && !hasPort && s.Job != "":
		s.master = localSocket(fmt.Sprintf("gaggle-store-%x", digest[:12]))
		return nil
	case s.oneHost:
		host = "127.0.0.1"
	case l.sign == slurmHosts:
		host = cmp.Or(host, firstHost(env(slurmHosts)))
	}

	const portMeaning = "a free port on the host of rank 0"
	needsPort := hasPort || l.sign != slurmHosts
	if host == "" && needsPort && !hasPort {
		return fmt.Errorf("set MASTER_ADDR to the host of rank 0, where the %d ranks meet, and MASTER_PORT to a free port there%s", s.Size, l.advice)
	} else if host == "" {
		return fmt.Errorf("set MASTER_ADDR to the host of rank 0, where the %d ranks meet%s", s.Size, l.advice)
	}
	if needsPort {
		if port, err = env.number("MASTER_PORT", portMeaning+l.advice); err != nil {
			return err
		} else if port < 1 || port > 65535 {
			return fmt.Errorf("MASTER_PORT: expected 1 to 65535, found %d", port)
		}
	}
	host = strings.Trim(host, "[] ")
	// A host's own name may resolve to loopback, so only these show that no other host is coming,
	// and not if the launcher says that one is.
	loopback := host == "localhost" || net.ParseIP(host).IsLoopback()
	local, err := strconv.Atoi(env(l.localSize))
	s.oneHost = s.oneHost || loopback && (err != nil || local >= s.Size)
	s.master = net.JoinHostPort(host, strconv.Itoa(port))
	return nil
}

// localSocket returns the address of a Unix socket. On Linux it needs no file, and so leaves none behind.
func localSocket(name string) string {
	if runtime.GOOS == "linux" {
		return "@" + name
	}
	return filepath.Join(os.TempDir(), name)
}

var hostRange = regexp.MustCompile(`\[([^-,\]]*)[^\]]*\]`)

// firstHost returns the first in one of Slurm's lists: node001 from node[001,007-015],gpu3.
func firstHost(list string) string {
	first, _, _ := strings.Cut(hostRange.ReplaceAllString(list, "$1"), ",")
	return first
}
