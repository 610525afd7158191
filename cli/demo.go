package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/cli/internal/dashboard"
	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/cli/internal/retrain"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/tune"
)

func (a *app) demo() *cobra.Command {
	var addr string
	d := &demo{app: a, job: retrain.Job{Recipe: recipe.Default(10), Study: tune.Study[fields]{
		Trials: 8, Keep: 3, Repeatable: true, Scheduler: tune.ASHA{Grace: 1, Max: 10, Factor: 2},
	}}}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show the daily cycle on built-in images: search, publish, serve, retrain and swap",
		Long: `Search for a model on day 0, publish it, serve it and query it. Then continue from it on day 1,
and swap versions while answering. It uses 6,000 Fashion-MNIST images that are built in, and a temporary registry.
It keeps serving, with a page for the model and a dashboard of its searches.`,
		Example: "  gaggle demo --exit",
		Args:    arguments(),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		listener, err := listen(addr)
		if err != nil && !cmd.Flags().Changed("addr") {
			listener, err = listen("127.0.0.1:0")
		}
		if err != nil {
			return err
		}
		defer listener.Close()
		return d.run(ctx, listener)
	})
	addrFlag(cmd, &addr)
	cmd.Flags().BoolVar(&d.exit, "exit", false, "exit at the end, and do not keep serving")
	return cmd
}

type demo struct {
	*app
	exit    bool
	job     retrain.Job
	test    *source.Dataset
	client  *client
	queries int
}

func (d *demo) run(ctx context.Context, listener net.Listener) (err error) {
	start := time.Now()
	if d.job.Data, err = d.open(ctx, source.Sample, trainingImages); err != nil {
		return err
	}
	if d.test, err = d.open(ctx, source.Sample, testImages); err != nil {
		return err
	}
	if d.job.Registry.Dir, err = os.MkdirTemp("", "gaggle-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(d.job.Registry.Dir)
	d.job.Name = defaultName
	d.display.Printf("The daily cycle, on %d images of Fashion-MNIST (© Zalando SE, MIT licence).", d.job.Data.Len())
	if _, err := d.day(ctx, 0); err != nil {
		return err
	}

	d.heading("Serving at %s/%s", urlOf(listener), d.job.Name)
	server, err := serve.New(d.job.Registry, serve.Config{Log: log.New(d.display, "server: ", 0)})
	if err != nil {
		return err
	}
	defer server.Close()
	searches := dashboard.New(dashboard.Config{Dirs: []string{d.job.Registry.Dir}, Server: "../../"})
	server.Handle("/_/dashboard/", http.StripPrefix("/_/dashboard", searches))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return server.Serve(ctx, listener) })
	tasks.Go(func() error {
		err := d.whileServing(ctx, urlOf(listener), start)
		if d.exit {
			stop()
		}
		return err
	})
	return tasks.Wait()
}

func (d *demo) heading(format string, args ...any) {
	d.display.Printf("")
	d.display.Printf("== "+format, args...)
}

func (d *demo) day(ctx context.Context, day int) (fields, error) {
	d.heading("Day %d", day)
	d.job.Day, d.job.FromExisting = &day, day > 0
	result, summary, err := d.retrain(ctx, d.job, "")
	if err == nil {
		d.display.Printf("%s", summary)
	}
	return result, err
}

func (d *demo) whileServing(ctx context.Context, url string, start time.Time) (err error) {
	if d.client, err = newClient(ctx, url+"/"+d.job.Name); err != nil {
		return err
	}
	for ; d.queries < 3; d.queries++ {
		q, err := ask(ctx, d.client, d.test, d.queries)
		if err != nil {
			return err
		}
		d.display.Printf("%v", q)
	}

	var result fields
	var swapped atomic.Bool
	tasks, taskCtx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return d.queryThroughSwap(taskCtx, &swapped) })
	tasks.Go(func() (err error) {
		defer swapped.Store(true)
		for day := 1; day <= 10; day++ { // a winner that is worse does not go live, so it may take another day
			if result, err = d.day(taskCtx, day); err != nil || result["promoted"] == true {
				return err
			}
		}
		return errors.New("no day's winner was as good as the first")
	})
	if err := tasks.Wait(); err != nil {
		return err
	}

	d.display.Printf("")
	seconds := time.Since(start).Seconds()
	err = d.print(fields{"accuracy": result["accuracy"], "version": result["version"], "queries": d.queries, "seconds": seconds, "url": url},
		"Done in %.1f s: accuracy %.4f, and %d queries answered with none failed.", seconds, result["accuracy"], d.queries)
	if !d.exit {
		flag := ""
		if url != "http://"+defaultAddr {
			flag = " --url " + url
		}
		d.display.Printf("Open %s/ for the model, and %[1]s/_/dashboard/ for its searches.", url)
		d.display.Printf(`Still serving. Try "gaggle query 6%s" in another terminal. Ctrl-C stops.`, flag)
	}
	return err
}

// queryThroughSwap keeps asking until a new version has been published and has answered. Any failure ends the demo.
func (d *demo) queryThroughSwap(ctx context.Context, published *atomic.Bool) error {
	const first, pause, patience = 1, 2 * time.Millisecond, 10 * time.Second
	deadline := time.Now().Add(patience)
	for {
		q, err := ask(ctx, d.client, d.test, d.queries%d.test.Len())
		if err != nil {
			return err
		}
		d.queries++
		switch {
		case !published.Load():
			deadline = time.Now().Add(patience)
		case q.version != first:
			d.display.Printf("Swapped while answering: version %d now answers the queries.", q.version)
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("the server still answers with version %d after %v", first, patience)
		}
		time.Sleep(pause)
	}
}
