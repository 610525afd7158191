package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/dashboard"
)

const dashboardAddr = "127.0.0.1:8001"

func (a *app) dashboard() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "dashboard DIR…",
		Short: "Show training runs and searches in a browser, as they go",
		Long: `Serve a page of the training runs and searches in and below each DIR, which may be a registry.
It updates while they run, and only reads their folders.`,
		Example: "  gaggle dashboard trained models",
		Args:    arguments("DIR…"),
		RunE:    a.action(func(ctx context.Context, dirs []string) error { return a.serveDashboard(ctx, dirs, addr) }),
	}
	addrFlag(cmd, &addr)
	addr, cmd.Flag("addr").DefValue = dashboardAddr, dashboardAddr
	return cmd
}

func (a *app) serveDashboard(ctx context.Context, dirs []string, addr string) error {
	for _, dir := range dirs {
		switch info, err := os.Stat(dir); {
		case errors.Is(err, fs.ErrNotExist):
			a.display.Printf("There is no folder %s yet: waiting for it.", dir)
		case err != nil:
			return err
		case !info.IsDir():
			return fmt.Errorf("%s is a file: name the folder of a run or a search, or one above it", dir)
		}
	}
	listener, err := listen(addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		a.display.Printf("warning: anyone who can reach this address can see these runs and searches")
	}
	a.display.Printf("Open %s/ in a browser. Ctrl-C stops.", urlOf(listener))
	if err := a.print(fields{"url": urlOf(listener)}, ""); err != nil {
		return err
	}
	server := &http.Server{Handler: dashboard.New(dashboard.Config{Dirs: dirs}), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // a request that is cut short loses nothing
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
