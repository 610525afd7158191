package tune

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/proc"
)

// Ray runs each trial as a job of a Ray cluster, through its Jobs API. A trial needs one CPU unless it says otherwise.
type Ray struct {
	Address string // "" means RAY_ADDRESS
	Token   string // "" means the one that Ray's own client would use
	// WorkingDir, if set, is a folder of up to 100 MiB to upload, in which the trials run.
	// Otherwise they run in this process's working folder, on nodes that have it.
	WorkingDir string
}

type raySession struct {
	site
	api    *rayAPI
	most   int
	upload *rayPackage // or nil
	folder string      // to run in, if there is no upload
}

// A rayJob is what Ray tells of a job.
type rayJob struct {
	ID       string `json:"submission_id"`
	Status   string `json:"status"`
	Message  string `json:"message"`
	Error    string `json:"error_type"`
	ExitCode *int   `json:"driver_exit_code"`
}

func (j rayJob) ended() bool {
	return slices.Contains([]string{"SUCCEEDED", "FAILED", "STOPPED"}, j.Status)
}

func (c Ray) open(ctx context.Context, s site) (_ session, err error) {
	s.CPUs = cmp.Or(s.CPUs, 1) // Ray would put any number of jobs that need nothing on its head node
	r := &raySession{site: s}
	if r.api, err = newRayAPI(c, s.Notice); err != nil {
		return nil, err
	}
	if c.WorkingDir == "" {
		r.folder, err = os.Getwd()
	} else {
		r.upload, err = packFolder(c.WorkingDir, s.dir)
	}
	if err != nil {
		return nil, err
	}
	var jobs []rayJob
	if err := r.api.try(ctx, "GET", "/api/jobs/", nil, &jobs); err != nil { // only once, since the address may be wrong
		return nil, fmt.Errorf("listing Ray's jobs: %w", err)
	}
	jobs = slices.DeleteFunc(jobs, func(j rayJob) bool { return j.ended() || !strings.HasPrefix(j.ID, s.id+"-") })
	for _, j := range jobs {
		if err := r.stop(ctx, j.ID); err != nil {
			return nil, err
		}
	}
	if len(jobs) > 0 {
		s.Notice(fmt.Sprintf("Stopped %d Ray jobs that an earlier run of this search had left.", len(jobs)))
	}
	fit, known := r.room(ctx)
	if known && fit == 0 {
		if s.parallel == 0 {
			return nil, fmt.Errorf("no node of the Ray cluster has %v CPUs and %v GPUs; if it grows on demand, say how many trials to run in parallel", s.CPUs, s.GPUs)
		}
		s.Notice(fmt.Sprintf("No node of the Ray cluster has %v CPUs and %v GPUs. Unless it grows, Ray will refuse the trials, by default after 15 minutes.", s.CPUs, s.GPUs))
	}
	r.most = cmp.Or(s.parallel, fit, clusterParallel)
	return r, nil
}

func (r *raySession) parallel() int { return r.most }

// room returns how many trials fit on the cluster as it is now. A proxy may not pass on the question.
func (r *raySession) room(ctx context.Context) (fit int, known bool) {
	var reply struct {
		Data struct {
			Result struct {
				Result []struct {
					State string
					Has   struct{ CPU, GPU float64 } `json:"resources_total"`
				}
			}
		}
	}
	if r.api.try(ctx, "GET", "/api/v0/nodes?limit=10000", nil, &reply) != nil {
		return 0, false
	}
	for _, node := range reply.Data.Result.Result {
		n := node.Has.CPU / r.CPUs
		if r.GPUs > 0 {
			n = min(n, node.Has.GPU/r.GPUs)
		}
		if node.State == "ALIVE" {
			fit += int(min(n+1e-9, 1<<12))
		}
	}
	return fit, true
}

func (r *raySession) run(ctx context.Context, j job) error {
	for {
		end, err := r.attempt(ctx, j)
		switch {
		case err != nil:
			return err
		case end.Status == "SUCCEEDED":
			return nil
		case end.Status == "STOPPED":
			return fmt.Errorf("the Ray job %s was stopped from outside", end.ID)
		case end.ExitCode != nil:
			return fmt.Errorf("exit status %d", *end.ExitCode)
		case end.Error != "JOB_SUPERVISOR_ACTOR_START_TIMEOUT":
			return fmt.Errorf("the Ray job %s failed: %s", end.ID, brief(end.Message))
		}
		// Ray lets no job queue for long. It is worth queueing again only if the cluster is merely busy.
		if fit, _ := r.room(ctx); fit == 0 && ctx.Err() == nil {
			return fatal{fmt.Errorf("no node of the Ray cluster took a trial of %v CPUs and %v GPUs", r.CPUs, r.GPUs)}
		}
	}
}

// attempt submits a job and follows it. If it returns an error, it has stopped the job.
func (r *raySession) attempt(ctx context.Context, j job) (end rayJob, err error) {
	env := map[string]any{"env_vars": map[string]string{"RAY_JOB_STOP_WAIT_TIME_S": fmt.Sprint(math.Ceil(proc.Grace.Seconds()))}}
	if r.upload != nil {
		if env["working_dir"], err = r.upload.send(ctx, r.api); err != nil {
			return end, err
		}
	}
	id, entrypoint := j.name+"-"+strings.ToLower(rand.Text()[:8]), r.entrypoint(j)
	log := rayLog{api: r.api, id: id, to: j.stdout, echo: "Running entrypoint for job " + id + ": " + entrypoint + "\n"}
	defer func() {
		if err == nil {
			return
		}
		limit := patience
		if errors.As(err, new(fatal)) { // there has been waiting enough
			limit = 5 * retryPause
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		defer cancel()
		if err := r.stop(ctx, id); err != nil {
			r.Notice(fmt.Sprintf("The Ray job %s may still be running, until this search is resumed: %v", id, err))
		} else if log.copied > 0 {
			_ = log.copy(ctx) // its last words are not worth an error
		}
	}()

	err = r.api.retry(ctx, func() error {
		// An abandoned request could make its job after the request to stop it.
		err := r.api.try(context.WithoutCancel(ctx), "POST", "/api/jobs/", map[string]any{
			"submission_id": id, "entrypoint": entrypoint, "runtime_env": env, "entrypoint_num_cpus": r.CPUs, "entrypoint_num_gpus": r.GPUs,
		}, nil)
		if err != nil && strings.Contains(err.Error(), "already exists") { // only the reply to an earlier try was lost
			return nil
		}
		return err
	})
	for began := time.Now(); err == nil && !end.ended(); {
		// Each poll fetches the whole log, so a long job is polled less often.
		if err = sleep(ctx, min(retryPause/5+time.Since(began)/50, 5*retryPause)); err != nil {
			break
		}
		if err = r.api.call(ctx, "GET", "/api/jobs/"+id, nil, &end); isNotFound(err) {
			return end, fmt.Errorf("the Ray cluster has lost the job %s", id)
		}
		if err == nil && (end.Status == "RUNNING" || end.Status == "SUCCEEDED" || end.ExitCode != nil) {
			j.started()
			err = log.copy(ctx)
		}
	}
	return end, err
}

// entrypoint returns a job as a shell command. It sets the variables itself, since Ray would expand any $ in them.
func (r *raySession) entrypoint(j job) string {
	env := slices.Concat(threadVariables(int(math.Ceil(r.CPUs))), j.env)
	script := "export " + shellQuote(env...) + `; mkdir -p "$GAGGLE_TRIAL_DIR"; `
	if r.folder != "" {
		script += "cd " + shellQuote(r.folder) + " 2>/dev/null; "
	}
	return script + "exec " + shellQuote(j.args...)
}

// stop waits for a job to end, unless it is queued: Ray stops such a job only when its turn comes.
func (r *raySession) stop(ctx context.Context, id string) error {
	for {
		var j rayJob
		err := r.api.call(ctx, "POST", "/api/jobs/"+id+"/stop", nil, nil)
		if err == nil {
			err = r.api.call(ctx, "GET", "/api/jobs/"+id, nil, &j)
		}
		if isNotFound(err) || err == nil && j.Status != "RUNNING" {
			return nil
		}
		if err = cmp.Or(err, sleep(ctx, retryPause/5)); err != nil {
			return err
		}
	}
}

// A rayLog copies what is new in a job's log.
type rayLog struct {
	api    *rayAPI
	id     string
	to     io.Writer
	echo   string // Ray's copy of the command, in which a value could pass for a report
	copied int
}

// newlines changes text as Python does when it reads a log.
var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (l *rayLog) copy(ctx context.Context) error {
	var reply struct{ Logs string }
	if err := l.api.call(ctx, "GET", "/api/jobs/"+l.id+"/logs", nil, &reply); err != nil {
		if isNotFound(err) || strings.Contains(err.Error(), "UnicodeDecodeError") { // which other trials may escape
			return fmt.Errorf("the Ray cluster cannot read the log of %s: %v", l.id, err)
		}
		return err
	}
	if text := strings.Replace(reply.Logs, newlines.Replace(l.echo), "", 1); len(text) > l.copied {
		_, _ = io.WriteString(l.to, text[l.copied:])
		l.copied = len(text)
	}
	return nil
}
