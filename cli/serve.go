package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/serve"
)

// tokenVariable names the environment variable that gives the token, to a server and to its clients.
const tokenVariable = "GAGGLE_SERVE_TOKEN"

// serveOptions holds the flags of gaggle serve.
type serveOptions struct {
	registry          registry.Registry
	name              string // of a single model
	config            serve.Config
	addr              string
	tokenFile         string
	certFile, keyFile string
}

func (a *app) serve() *cobra.Command {
	s := serveOptions{config: serve.Config{Timeout: 30 * time.Second}}
	cmd := &cobra.Command{
		Use:   "serve (--model-dir DIR|URL | MODEL)",
		Short: "Answer requests for a registry's live models, or for one model, over HTTP",
		Long: `Answer requests for each live model, and switch to a new live version without failing a request.
The registry may be one that gaggle models push wrote, at an s3://, gs:// or HTTP(S) URL.
Given MODEL in place of a registry, answer for that one alone, under the name of its file or folder.

  POST /NAME     an image file, a form of them, or {"images": [N][C][H][W] normalised floats, or files in base64}
                 →  {"result": [class, …], "labels": […], "probabilities": […], "version": V}
                 or, from a model that is no classifier, {"outputs": {NAME: nested lists, …}, "version": V}
  GET  /NAME     the live version and its description
       /v2/…     the Open Inference Protocol, for the inputs and outputs of any model
  GET  /metrics  for Prometheus
  GET  /         a page for people

With --token-file or ` + tokenVariable + `, requests need "Authorization: Bearer TOKEN".

` + modelHelp,
		Example: `  gaggle serve --model-dir models
  gaggle serve --model-dir s3://bucket/models
  gaggle serve hf://microsoft/resnet-50 --name photos
  gaggle serve encoder.onnx
  curl --data-binary @boot.png http://127.0.0.1:8000/mnist`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.action(func(ctx context.Context, args []string) error { return s.run(ctx, a, args) }),
	}

	pathFlag(cmd, &s.registry.Dir, "model-dir", "DIR", "the registry's folder, or its URL")
	durationFlag(cmd, &s.config.Poll, "poll", "how often to look at the registry (default 100ms, or 10s for a URL)")
	nameFlag(cmd, &s.name, "that of MODEL's file or folder")
	addrFlag(cmd, &s.addr)
	a.deviceFlag(cmd)
	a.modelFlags(cmd)
	durationFlag(cmd, &s.config.Timeout, "timeout", "the longest that a request may wait, from its arrival")
	intFlag(cmd, &s.config.Queue, "queue", 1, 1<<24,
		"rows that may wait for each model, beyond which requests get 503 (default 64 MB of them, and at least 128)")
	intFlag(cmd, &s.config.MaxBatch, "max-batch", 1, 1<<12,
		"the most rows that a worker takes at once (default 32, or 8 for a large model)")
	sizeFlag(cmd, &s.config.MaxBody, "max-body", "the most that a request may take (default 256MiB)")
	outputFlag(cmd, &s.config.KeepUnsure, "keep-unsure", "DIR",
		"save each classifier's least sure image files in DIR/NAME/CLASS (up to 1,000, and 256MiB)")
	pathFlag(cmd, &s.tokenFile, "token-file", "FILE", "holds the token that requests must bear")
	listFlag(cmd, &s.config.CORS, "cors", "ORIGIN",
		"let this origin's pages read the replies; repeat it for more, or give * for any", parseOrigin)
	allowHostFlag(cmd, &s.config.AllowHosts)
	pathFlag(cmd, &s.certFile, "tls-cert", "FILE", "a certificate in PEM, to serve HTTPS with")
	pathFlag(cmd, &s.keyFile, "tls-key", "FILE", "its private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// addSpareThreads lets a brief request run at once while others occupy every core. Go's scheduler would queue it behind
// them, for 10 ms each, whereas the kernel favours a thread that has just woken. Under a limit on CPU that is lower
// than the number of cores, the spare threads would exceed it, so there are none.
func addSpareThreads() {
	if cores := runtime.NumCPU(); runtime.GOMAXPROCS(0) == cores {
		runtime.GOMAXPROCS(2*cores + 1) // each core may compute and decode, and one thread is left
	}
}

// run serves until ctx is done.
func (s *serveOptions) run(ctx context.Context, a *app, args []string) error {
	if a.json {
		a.display = term.NewJSON(a.stderr)
	}
	single := len(args) == 1
	switch {
	case single == (s.registry.Dir != ""):
		return usagef("expected either --model-dir or a MODEL")
	case !single && s.name != "":
		return usagef("--name is for a MODEL: a registry's models have their own names")
	case !single && !reflect.ValueOf(a.modelChoices).IsZero():
		return usagef("the flags for labels and preprocessing are for a MODEL: " +
			"a registry's models have their own, which gaggle models import sets")
	}
	if len(s.config.AllowHosts) > 0 {
		s.config.AllowHosts = withOwnName(s.config.AllowHosts, s.addr)
	}
	if err := s.completeConfig(a); err != nil {
		return err
	}
	addSpareThreads()
	if dir := s.config.KeepUnsure; dir != "" {
		if err := checkWritable(dir); err != nil {
			return fmt.Errorf("--keep-unsure %s: %w", dir, err)
		}
	}

	// Listening comes first, so that a port that is taken is reported before any model is loaded.
	listener, err := listen(s.addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	var server *serve.Server
	if single {
		server, err = s.singleServer(ctx, a, args[0])
	} else {
		server, err = s.registryServer(ctx, a)
	}
	if err != nil {
		return err
	}
	defer server.Close()
	offerSamples(server)

	s.warnIfExposed(a, listener)
	url := urlOf(listener)
	if s.config.TLS != nil {
		url = "https://" + listener.Addr().String()
	}
	a.display.Printf("Listening on %s", url)
	if err := a.print(fields{"url": url}, ""); err != nil {
		return err
	}
	return server.Serve(ctx, listener)
}

// checkWritable makes a folder if need be, and returns an error unless a file can be written in it.
func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return atomicfile.Check(filepath.Join(dir, ".check"))
}

// registryServer returns a server of the registry's live models.
func (s *serveOptions) registryServer(ctx context.Context, a *app) (*serve.Server, error) {
	if remote.IsURL(s.registry.Dir) {
		return serve.Follow(ctx, s.registry.Dir, s.config)
	}
	names, err := registryNames(s.registry)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		a.display.Printf("There is no model in %s yet: waiting for one.", s.registry.Dir)
	}
	return serve.New(s.registry, s.config)
}

// singleServer returns a server of one model.
func (s *serveOptions) singleServer(ctx context.Context, a *app, spec string) (*serve.Server, error) {
	m, err := a.readModel(ctx, spec)
	if err != nil {
		return nil, err
	}
	name := s.name
	if name == "" {
		name = nameAfter(spec)
	}
	if err := registry.CheckName(name); err != nil {
		return nil, usagef("%w; give another with --name", err)
	}
	server, err := serve.NewSingle(name, m, s.config)
	if err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // the server has its own copy of m, and an idle one would not collect this one for minutes
	a.display.Printf("Serving %s as /%s", remote.Redact(spec), name)
	return server, nil
}

// completeConfig fills in the settings that no flag holds directly: the token, TLS, the device and the log.
func (s *serveOptions) completeConfig(a *app) error {
	token, err := s.readToken()
	if err != nil {
		return err
	}
	s.config.Token = token

	if s.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert %s and --tls-key %s: %w", s.certFile, s.keyFile, err)
		}
		s.config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}

	device, err := a.openDevice()
	if err != nil {
		return err
	}
	s.config.Device = device
	s.config.Log = log.New(a.display, "", log.LstdFlags)
	if a.json { // each line has the time already
		s.config.Log.SetFlags(0)
	}
	return nil
}

// readToken returns the token in --token-file, or else the one in the environment, which may be empty.
func (s *serveOptions) readToken() (string, error) {
	if s.tokenFile == "" {
		return strings.TrimSpace(os.Getenv(tokenVariable)), nil
	}
	return readTokenFile(s.tokenFile)
}

// warnIfExposed warns if other machines may reach the listener, and it lacks a token or TLS.
func (s *serveOptions) warnIfExposed(a *app, listener net.Listener) {
	if listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return
	}
	switch {
	case s.config.Token == "":
		a.display.Printf("warning: anyone who can reach this address can use the models; --token-file would stop them")
	case s.config.TLS == nil:
		a.display.Printf("warning: the token crosses the network as plain text; --tls-cert and --tls-key would hide it")
	}
}
