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
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/tune"
)

// demoCommand holds the flags of gaggle demo, and the state of its run.
type demoCommand struct {
	*app
	cmd  *cobra.Command
	addr string
	exit bool

	allowHosts []string // for its dashboard

	start    time.Time
	registry registry.Registry
	data     *source.Dataset
	testData *source.Dataset
	client   *client
	queries  int // answered so far
}

func (a *app) demo() *cobra.Command {
	d := &demoCommand{app: a}
	d.cmd = &cobra.Command{
		Use:   "demo",
		Short: "Show the daily cycle on built-in images: search, publish, serve, retrain and swap",
		Long: `Search for a model on day 0, publish it, serve it and query it. Then continue from it on day 1,
and swap versions while answering. It uses 6,000 Fashion-MNIST images that are built in, and a temporary registry.
It keeps serving, with a page for the model and a dashboard of its searches.`,
		Example: "  gaggle demo --exit",
		Args:    arguments(),
		RunE:    a.action(d.run),
	}
	addrFlag(d.cmd, &d.addr)
	allowHostFlag(d.cmd, &d.allowHosts)
	d.cmd.Flag("allow-host").Usage += " from the dashboard"
	d.cmd.Flags().BoolVar(&d.exit, "exit", false, "exit at the end, and do not keep serving")
	return d.cmd
}

// run publishes day 0's model in a temporary registry, and then serves it.
func (d *demoCommand) run(ctx context.Context, _ []string) error {
	listener, err := d.listen()
	if err != nil {
		return err
	}
	defer listener.Close()

	d.start = time.Now()
	d.data, err = d.openData(ctx, source.Sample, trainingImages)
	if err != nil {
		return err
	}
	d.testData, err = d.openData(ctx, source.Sample, testImages)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gaggle-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d.registry.Dir = dir
	d.display.Printf("The daily cycle, on %d images of Fashion-MNIST (© Zalando SE, MIT licence).", d.data.Len())
	if _, err := d.runDay(ctx, 0); err != nil {
		return err
	}
	return d.serveAndContinue(ctx, listener)
}

// listen listens on --addr. If that is only the default and cannot be had, it takes a free port.
func (d *demoCommand) listen() (net.Listener, error) {
	listener, err := listen(d.addr)
	if err != nil && !d.cmd.Flags().Changed("addr") {
		return listen("127.0.0.1:0")
	}
	return listener, err
}

// job returns a day's search, which takes seconds, and has the same winner on any number of cores.
func (d *demoCommand) job(day int) *job {
	const epochs = 10
	study := tune.Study[fields]{
		Trials:     8,
		Keep:       3,
		Repeatable: true,
		Scheduler:  tune.ASHA{Grace: 1, Max: epochs, Factor: 2},
	}
	return &job{
		Search:       recipe.Search{Recipe: recipe.Default(epochs), Data: d.data, Base: study},
		config:       retrain.Config{Registry: d.registry, Name: defaultName},
		extras:       night.Command{Day: &day},
		fromExisting: day > 0,
	}
}

func (d *demoCommand) heading(format string, args ...any) {
	d.display.Printf("")
	d.display.Printf("== "+format, args...)
}

// runDay searches and publishes: from scratch on day 0, and from the live model on later days.
func (d *demoCommand) runDay(ctx context.Context, day int) (fields, error) {
	d.heading("Day %d", day)
	result, summary, err := d.retrain(ctx, d.job(day), "")
	if err != nil {
		return nil, err
	}
	d.noticeLines(summary)
	return result, nil
}

// serveAndContinue serves the registry and its dashboard, while the rest of the demo runs.
// It then keeps serving until ctx is done, unless --exit is given.
func (d *demoCommand) serveAndContinue(ctx context.Context, listener net.Listener) error {
	url := urlOf(listener)
	d.heading("Serving at %s/%s", url, defaultName)
	server, err := serve.New(d.registry, serve.Config{Log: log.New(d.display, "server: ", 0)})
	if err != nil {
		return err
	}
	defer server.Close()
	offerSamples(server)
	searches := dashboard.New(dashboard.Config{Dirs: []string{d.registry.Dir}, Server: "../../"})
	searches = guardHosts(searches, listener, d.addr, d.allowHosts)
	server.Handle("/_/dashboard/", http.StripPrefix("/_/dashboard", searches))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return server.Serve(ctx, listener) })
	tasks.Go(func() error {
		err := d.whileServing(ctx, url)
		if d.exit {
			stop()
		}
		return err
	})
	return tasks.Wait()
}

// whileServing shows a few queries, and then retrains and swaps versions under a stream of them.
func (d *demoCommand) whileServing(ctx context.Context, url string) error {
	const shownQueries = 3
	var err error
	d.client, err = newClient(ctx, url+"/"+defaultName)
	if err != nil {
		return err
	}
	for range shownQueries {
		r, err := d.nextQuery(ctx)
		if err != nil {
			return err
		}
		d.display.Printf("%v", r)
	}

	var lastDay fields
	var published atomic.Bool
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return d.queryThroughSwap(ctx, &published) })
	tasks.Go(func() (err error) {
		defer published.Store(true)
		lastDay, err = d.runUntilPromoted(ctx)
		return err
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return d.printResult(lastDay, url)
}

// nextQuery sends the next test image to the server.
func (d *demoCommand) nextQuery(ctx context.Context) (queryResult, error) {
	r, err := d.client.query(ctx, d.testData, d.queries%d.testData.Len())
	if err != nil {
		return queryResult{}, err
	}
	d.queries++
	return r, nil
}

// runUntilPromoted runs day 1 and further days until a winner goes live, and returns that day's result.
func (d *demoCommand) runUntilPromoted(ctx context.Context) (fields, error) {
	const lastDay = 10 // by which all rows have arrived
	for day := 1; day <= lastDay; day++ {
		result, err := d.runDay(ctx, day)
		if err != nil {
			return nil, err
		}
		if result["promoted"] == true {
			return result, nil
		}
	}
	return nil, errors.New("no day's winner was as good as the first")
}

// queryThroughSwap keeps querying until a new version has been published and has answered. Any failure ends the demo.
func (d *demoCommand) queryThroughSwap(ctx context.Context, published *atomic.Bool) error {
	const (
		firstVersion = 1
		pause        = 2 * time.Millisecond
		swapTimeout  = 10 * time.Second // from publishing
	)
	deadline := time.Now().Add(swapTimeout)
	for {
		r, err := d.nextQuery(ctx)
		if err != nil {
			return err
		}
		switch {
		case !published.Load():
			deadline = time.Now().Add(swapTimeout)
		case r.version != firstVersion:
			d.display.Printf("Swapped while answering: version %d now answers the queries.", r.version)
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("the server still answers with version %d after %v", firstVersion, swapTimeout)
		}
		time.Sleep(pause)
	}
}

// printResult prints the demo's result and, if it keeps serving, what to try next.
func (d *demoCommand) printResult(lastDay fields, url string) error {
	d.display.Printf("")
	seconds := time.Since(d.start).Seconds()
	result := fields{
		"accuracy": lastDay["accuracy"],
		"version":  lastDay["version"],
		"queries":  d.queries,
		"seconds":  seconds,
		"url":      url,
	}
	err := d.print(result, "Done in %.1f s: accuracy %.4f, and %d queries answered with none failed.",
		seconds, lastDay["accuracy"], d.queries)
	if err != nil || d.exit {
		return err
	}

	urlFlag := ""
	if url != "http://"+defaultAddr {
		urlFlag = " --url " + url
	}
	d.display.Printf("Open %s/ for the model, and %[1]s/_/dashboard/ for its searches.", url)
	d.display.Printf(`Still serving. Try "gaggle query 6%s" in another terminal. Ctrl-C stops.`, urlFlag)
	return nil
}
