package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/serve"
)

const defaultAddr = "127.0.0.1:8000"

func (a *app) serve() *cobra.Command {
	var r registry.Registry
	var addr string
	cmd := &cobra.Command{
		Use:   "serve --model-dir DIR",
		Short: "Answer requests for a registry's live models over HTTP",
		Long: `Answer requests for each live model, and switch to a new live version without failing a request.

  POST /NAME  {"images": [N][1][28][28] normalised floats}  →  {"result": [class, …], "version": V}
  GET  /NAME  the live version and its description

Requests are neither authenticated nor encrypted.`,
		Example: "  gaggle serve --model-dir models",
		Args:    arguments(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			names, err := registryNames(r)
			if err != nil {
				return err
			}
			listener, err := listen(addr)
			if err != nil {
				return err
			}
			defer listener.Close()
			server, err := serve.New(r, serve.Config{Log: log.New(a.display, "", log.LstdFlags)})
			if err != nil {
				return err
			}
			defer server.Close()
			if len(names) == 0 {
				a.display.Printf("There is no model in %s yet: waiting for one.", r.Dir)
			}
			a.display.Printf("Listening on %s", urlOf(listener))
			if err := a.print(fields{"url": urlOf(listener)}, ""); err != nil {
				return err
			}
			return server.Serve(ctx, listener)
		}),
	}
	registryFlag(cmd, &r)
	addrFlag(cmd, &addr)
	return cmd
}

func addrFlag(cmd *cobra.Command, p *string) {
	*p = defaultAddr
	addFlag(cmd, p, "addr", "HOST:PORT", "where to listen; port 0 picks a free one", func(text string) (string, error) {
		if _, err := parseInt(text, 0, 65535); err == nil {
			return net.JoinHostPort("127.0.0.1", text), nil
		}
		if _, _, err := net.SplitHostPort(text); err != nil {
			return "", errors.New("expected HOST:PORT, such as " + defaultAddr)
		}
		return text, nil
	})
}

func listen(addr string) (net.Listener, error) {
	l, err := net.Listen("tcp", addr)
	if cause, ok := errors.AsType[*os.SyscallError](err); ok && errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another port with --addr", addr, cause.Err)
	}
	return l, err
}

func urlOf(l net.Listener) string { return "http://" + l.Addr().String() }
