package tune

// This file has the options and the environment of Slurm's commands.

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// slurmOption returns the last value that options give to one with any of these names.
func slurmOption(options []string, names ...string) (value string) {
	for i, option := range options {
		for _, name := range names {
			rest, found := strings.CutPrefix(option, name)
			isShort := len(name) == 2
			switch {
			case !found:
			case rest == "" && i+1 < len(options):
				value = options[i+1]
			case isShort || strings.HasPrefix(rest, "="):
				value = strings.TrimSpace(strings.TrimPrefix(rest, "="))
			}
		}
	}
	return value
}

// srunEnviron returns env without the variables that would spoil an srun with these options.
func srunEnviron(env, options []string) []string {
	// These label or divert the output, in which the reports are.
	env = withoutVariables(env,
		"SLURM_LABELIO=", "SRUN_OUTPUT=", "SRUN_ERROR=", "SLURM_STDOUTMODE=", "SLURM_STDERRMODE=")
	if slurmOption(options, "--gres") != "" {
		env = withoutVariables(env, "SLURM_GPUS_PER_NODE=") // srun refuses the two together
	}
	if insideStep() {
		env = withoutVariables(env, "SLURM_CPU_BIND") // that step's cores, which are not the trial's
	}
	return env
}

// withoutVariables deletes the entries of env that begin with any of the prefixes.
func withoutVariables(env []string, prefixes ...string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// insideStep reports whether this process is in a step that holds CPUs, as the shell of srun --pty is.
// A batch script and salloc's shell hold none. They have no step's id, or one of the highest 32-bit numbers.
func insideStep() bool {
	_, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 31)
	return os.Getenv("SLURM_JOB_ID") != "" && err == nil
}

// A slurmSlot is room for one trial in an allocation.
// Slurm keeps no account of steps that overlap, so it would put them all on the same node and GPUs.
type slurmSlot struct {
	options []string // of srun
	setup   string   // begins the job's script
}

// keepGPUs is the format of a shell command that keeps a range of the step's GPUs, counted from 1.
const keepGPUs = `export CUDA_VISIBLE_DEVICES="$(echo "$CUDA_VISIBLE_DEVICES" | cut -d, -f%d-%d)"; `

// allocationSlots returns a slot for each trial that fits in this process's allocation.
// Each node comes once before any comes again.
func allocationSlots(cpus, gpus int) ([]slurmSlot, error) {
	nodes := parseNodeCPUs(cmp.Or(os.Getenv("SLURM_JOB_CPUS_PER_NODE"), os.Getenv("SLURM_CPUS_ON_NODE")))
	if len(nodes) == 0 {
		nodes = []int{cpus}
	}
	nodeGPUs, _ := strconv.Atoi(os.Getenv("SLURM_GPUS_ON_NODE"))
	nodeGPUs = max(nodeGPUs, gpus) // if there are too few, srun says so

	var slots []slurmSlot
	for turn := 1; turn*cpus <= slices.Max(nodes) && turn*gpus <= nodeGPUs; turn++ {
		for node, nodeCPUs := range nodes {
			if turn*cpus > nodeCPUs {
				continue
			}
			var slot slurmSlot
			if len(nodes) > 1 {
				slot.options = []string{fmt.Sprint("--relative=", node)}
			}
			if gpus > 0 && gpus < nodeGPUs { // the step takes them all, and the trial sees its own
				slot.options = append(slot.options, fmt.Sprint("--gres=gpu:", nodeGPUs))
				slot.setup = fmt.Sprintf(keepGPUs, (turn-1)*gpus+1, turn*gpus)
			}
			slots = append(slots, slot)
		}
	}
	if len(slots) == 0 {
		return nil, fmt.Errorf("a trial asks for %d CPUs, and this Slurm allocation has at most %d on a node",
			cpus, slices.Max(nodes))
	}
	return slots, nil
}

// repeatedCount captures the two numbers of 72(x2), or the one of 72.
var repeatedCount = regexp.MustCompile(`(\d{1,4})(?:\(x(\d{1,4})\))?`)

// parseNodeCPUs returns the CPUs of each node, from a list such as 72(x2),36.
func parseNodeCPUs(list string) (nodes []int) {
	for _, match := range repeatedCount.FindAllStringSubmatch(list, -1) {
		cpus, _ := strconv.Atoi(match[1]) // they are digits
		times, _ := strconv.Atoi(cmp.Or(match[2], "1"))
		nodes = append(nodes, slices.Repeat([]int{cpus}, times)...)
	}
	return nodes
}
