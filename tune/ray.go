package tune

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/proc"
)

// Ray runs each trial as a job of a Ray cluster, through its Jobs API. A trial needs one CPU unless it says otherwise.
// The headers in RAY_JOB_HEADERS go with each request, and an Authorization among them takes the token's place.
//
// Ray merges standard error with standard output, so a report may be on either. It can serve only a log that is UTF-8.
// It cannot withdraw a queued job, so one that is cancelled stops as it starts.
//
// A trial that fits no node is refused at once, unless the study sets Parallel, as it should on a cluster that grows on
// demand. The trial then waits as long as Ray lets it, by default 15 minutes.
type Ray struct {
	Address string // "" means RAY_API_SERVER_ADDRESS, or else RAY_ADDRESS
	// Token is by default the one that Ray's own client would use: RAY_AUTH_TOKEN, or else the file
	// RAY_AUTH_TOKEN_PATH, or with RAY_AUTH_MODE=token, ~/.ray/auth_token.
	Token string
	// WorkingDir, if set, is a folder of up to 100 MiB to upload, in which the trials run. It leaves out the study's
	// Dir, links to folders, and what Ray does: .git, .venv, venv, __pycache__, and the matches of each .rayignore and,
	// unless RAY_RUNTIME_ENV_IGNORE_GITIGNORE is 1, of each .gitignore.
	// With no WorkingDir, trials run in this process's working folder, on nodes that have it.
	WorkingDir string
}

// A raySession submits each job to a Ray cluster, and polls it to its end.
type raySession struct {
	config      sessionConfig
	api         *rayAPI
	maxParallel int
	upload      *rayPackage // the folder in which jobs run, or nil
	workingDir  string      // where they run if there is no upload
}

// A rayJob is what Ray tells of a job.
type rayJob struct {
	ID       string `json:"submission_id"`
	Status   string `json:"status"`
	Message  string `json:"message"`
	Error    string `json:"error_type"`
	ExitCode *int   `json:"driver_exit_code"` // nil unless its command has run and exited
}

// began reports whether the job's command is known to have run, so that it has a log.
func (j rayJob) began() bool {
	return j.Status == "RUNNING" || j.Status == "SUCCEEDED" || j.ExitCode != nil
}

func (j rayJob) ended() bool {
	return j.Status == "SUCCEEDED" || j.Status == "FAILED" || j.Status == "STOPPED"
}

func (ray Ray) open(ctx context.Context, c sessionConfig) (session, error) {
	c.CPUs = cmp.Or(c.CPUs, 1) // Ray would put any number of jobs that need nothing on its head node
	api, err := newRayAPI(ray, c.Notice)
	if err != nil {
		return nil, err
	}
	s := &raySession{config: c, api: api}
	if ray.WorkingDir == "" {
		s.workingDir, err = os.Getwd()
	} else {
		s.upload, err = packFolder(ray.WorkingDir, c.dir)
	}
	if err != nil {
		return nil, err
	}
	if err := s.stopLeftovers(ctx); err != nil {
		return nil, err
	}

	capacity, known := s.capacity(ctx)
	if known && capacity == 0 {
		if c.parallel == 0 {
			return nil, fmt.Errorf("no node of the Ray cluster has %v CPUs and %v GPUs; "+
				"if it grows on demand, say how many trials to run in parallel", c.CPUs, c.GPUs)
		}
		c.Notice(fmt.Sprintf("No node of the Ray cluster has %v CPUs and %v GPUs. "+
			"Unless it grows, Ray will refuse the trials, by default after 15 minutes.", c.CPUs, c.GPUs))
	}
	s.maxParallel = cmp.Or(c.parallel, capacity, clusterParallel)
	return s, nil
}

func (s *raySession) parallel() int { return s.maxParallel }

// stopLeftovers stops the jobs that an earlier run of this search left.
func (s *raySession) stopLeftovers(ctx context.Context) error {
	// This is the first request, so it is not retried: the address may be wrong.
	var jobs []rayJob
	if err := s.api.callOnce(ctx, "GET", "/api/jobs/", nil, &jobs); err != nil {
		return fmt.Errorf("listing Ray's jobs: %w", err)
	}
	stopped := 0
	for _, j := range jobs {
		if j.ended() || !strings.HasPrefix(j.ID, s.config.id+"-") {
			continue
		}
		if err := s.stop(ctx, j.ID); err != nil {
			return err
		}
		stopped++
	}
	if stopped > 0 {
		s.config.Notice(fmt.Sprintf("Stopped %d Ray jobs that an earlier run of this search had left.", stopped))
	}
	return nil
}

// capacity returns how many trials fit on the nodes that the cluster has at the moment, however busy they are.
// That may be unknown, since it is not part of the Jobs API, which is all that some proxies pass on.
func (s *raySession) capacity(ctx context.Context) (trials int, known bool) {
	type node struct {
		State     string
		Resources struct{ CPU, GPU float64 } `json:"resources_total"`
	}
	var reply struct {
		Data struct {
			Result struct{ Result []node }
		}
	}
	if err := s.api.callOnce(ctx, "GET", "/api/v0/nodes?limit=10000", nil, &reply); err != nil {
		return 0, false
	}
	for _, node := range reply.Data.Result.Result {
		if node.State != "ALIVE" {
			continue
		}
		fit := node.Resources.CPU / s.config.CPUs
		if s.config.GPUs > 0 {
			fit = min(fit, node.Resources.GPU/s.config.GPUs)
		}
		trials += wholeTrials(fit, 1<<12)
	}
	return trials, true
}

func (s *raySession) run(ctx context.Context, j job) error {
	for {
		final, err := s.runOnce(ctx, j)
		switch {
		case err != nil:
			return err
		case final.Status == "SUCCEEDED":
			return nil
		case final.Status == "STOPPED":
			return fmt.Errorf("the Ray job %s was stopped from outside", final.ID)
		case final.ExitCode != nil:
			return fmt.Errorf("exit status %d", *final.ExitCode)
		case final.Error != "JOB_SUPERVISOR_ACTOR_START_TIMEOUT":
			return fmt.Errorf("the Ray job %s failed: %s", final.ID, messageTail(final.Message))
		}
		// The job queued for longer than Ray allows. It is worth queueing again only if the cluster is merely busy.
		capacity, _ := s.capacity(ctx)
		if capacity == 0 && ctx.Err() == nil {
			return fatalError{fmt.Errorf("no node of the Ray cluster took a trial of %v CPUs and %v GPUs",
				s.config.CPUs, s.config.GPUs)}
		}
	}
}

// runOnce submits a job and follows it to its final status. If it returns an error, it has tried to stop the job.
func (s *raySession) runOnce(ctx context.Context, j job) (rayJob, error) {
	runtimeEnv, err := s.runtimeEnv(ctx)
	if err != nil {
		return rayJob{}, err
	}
	id := j.name + "-" + strings.ToLower(rand.Text()[:8]) // Ray takes no id twice
	entrypoint := s.entrypoint(j)
	log := &rayLog{api: s.api, id: id, to: j.stdout, echo: "Running entrypoint for job " + id + ": " + entrypoint + "\n"}

	if err := s.submit(ctx, id, entrypoint, runtimeEnv); err != nil {
		s.abort(ctx, id, log, err) // it may have arrived all the same
		return rayJob{}, err
	}
	final, err := s.poll(ctx, id, log, j.started)
	if err != nil {
		s.abort(ctx, id, log, err)
		return rayJob{}, err
	}
	return final, nil
}

// runtimeEnv returns a job's runtime_env, after any upload that it needs.
func (s *raySession) runtimeEnv(ctx context.Context) (map[string]any, error) {
	grace := fmt.Sprint(math.Ceil(proc.Grace.Seconds()))
	env := map[string]any{"env_vars": map[string]string{"RAY_JOB_STOP_WAIT_TIME_S": grace}}
	if s.upload != nil {
		uri, err := s.upload.send(ctx, s.api)
		if err != nil {
			return nil, err
		}
		env["working_dir"] = uri
	}
	return env, nil
}

// entrypoint returns a job as a shell command.
// That sets the variables itself, since Ray would expand any $ in those of a runtime_env.
func (s *raySession) entrypoint(j job) string {
	threads := int(math.Ceil(s.config.CPUs))
	env := slices.Concat(threadVariables(threads), j.env)
	script := "export " + shellQuote(env...) + `; mkdir -p "$GAGGLE_TRIAL_DIR"; `
	if s.workingDir != "" {
		script += "cd " + shellQuote(s.workingDir) + " 2>/dev/null; "
	}
	return script + "exec " + shellQuote(j.args...)
}

// submit makes a job, exactly once even if the request has to be repeated.
func (s *raySession) submit(ctx context.Context, id, entrypoint string, runtimeEnv map[string]any) error {
	request := map[string]any{
		"submission_id":       id,
		"entrypoint":          entrypoint,
		"runtime_env":         runtimeEnv,
		"entrypoint_num_cpus": s.config.CPUs,
		"entrypoint_num_gpus": s.config.GPUs,
	}
	return s.api.retry(ctx, func() error {
		// The request is never abandoned, since it could then make its job after the request to stop that job.
		err := s.api.callOnce(context.WithoutCancel(ctx), "POST", "/api/jobs/", request, nil)
		if err != nil && strings.Contains(err.Error(), "already exists") { // only the reply to an earlier try was lost
			return nil
		}
		return err
	})
}

// poll copies a job's log until the job has ended, and returns its final status.
func (s *raySession) poll(ctx context.Context, id string, log *rayLog, started func()) (rayJob, error) {
	submitted := time.Now()
	var status rayJob
	for !status.ended() {
		// Each poll fetches the whole log, so a long job is polled less often.
		pause := min(retryPause/5+time.Since(submitted)/50, 5*retryPause)
		if err := sleep(ctx, pause); err != nil {
			return rayJob{}, err
		}

		err := s.api.call(ctx, "GET", "/api/jobs/"+id, nil, &status)
		if isNotFound(err) {
			return rayJob{}, fmt.Errorf("the Ray cluster has lost the job %s", id)
		}
		if err != nil {
			return rayJob{}, err
		}
		if status.began() {
			started()
			if err := log.copyNew(ctx); err != nil {
				return rayJob{}, err
			}
		}
	}
	return status, nil
}

// abort stops a job that cannot be followed because of cause, even if ctx has ended, and copies the rest of its log.
func (s *raySession) abort(ctx context.Context, id string, log *rayLog, cause error) {
	timeout := outageLimit
	if isFatal(cause) { // the cluster may have been out for that long already
		timeout = 5 * retryPause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()

	if err := s.stop(ctx, id); err != nil {
		s.config.Notice(fmt.Sprintf("The Ray job %s may still be running, until this search is resumed: %v", id, err))
		return
	}
	if log.copied > 0 {
		_ = log.copyNew(ctx) // its last lines are not worth an error
	}
}

// stop asks Ray to stop a job, and waits until that is not running.
// It does not wait for a queued job, which Ray stops only when its turn comes.
func (s *raySession) stop(ctx context.Context, id string) error {
	for {
		var status rayJob
		err := s.api.call(ctx, "POST", "/api/jobs/"+id+"/stop", nil, nil)
		if err == nil {
			err = s.api.call(ctx, "GET", "/api/jobs/"+id, nil, &status)
		}
		switch {
		case isNotFound(err):
			return nil
		case err != nil:
			return err
		case status.Status != "RUNNING":
			return nil
		}
		if err := sleep(ctx, retryPause/5); err != nil {
			return err
		}
	}
}
