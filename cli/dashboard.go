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
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/web"
)

// dashboardAddr is where the dashboard listens by default. It differs from defaultAddr so that a server can run too.
const dashboardAddr = "127.0.0.1:8001"

// dashboardCommand holds the flags of gaggle dashboard.
type dashboardCommand struct {
	*app
	addr       string
	allowHosts []string
	tokenFile  string
}

func (a *app) dashboard() *cobra.Command {
	c := &dashboardCommand{app: a}
	cmd := &cobra.Command{
		Use:   "dashboard DIR…",
		Short: "Show training runs and searches in a browser, as they go",
		Long: `Serve a page of the training runs and searches in and below each DIR, which may be a registry.
It updates while they run, and only reads their folders.`,
		Example: "  gaggle dashboard trained models",
		Args:    arguments("DIR…"),
		RunE:    a.action(c.run),
	}
	addrFlag(cmd, &c.addr)
	c.addr = dashboardAddr
	cmd.Flag("addr").DefValue = dashboardAddr
	allowHostFlag(cmd, &c.allowHosts)
	pathFlag(cmd, &c.tokenFile, "token-file", "FILE", "holds the token that the page asks for")
	return cmd
}

// run serves until ctx is done.
func (c *dashboardCommand) run(ctx context.Context, dirs []string) error {
	if err := c.checkDirs(dirs); err != nil {
		return err
	}
	config := dashboard.Config{Dirs: dirs}
	if c.tokenFile != "" {
		token, err := readTokenFile(c.tokenFile)
		if err != nil {
			return err
		}
		config.Token = token
	}
	listener, err := listen(c.addr)
	if err != nil {
		return err
	}
	defer listener.Close()

	switch {
	case onLoopback(listener):
	case config.Token == "":
		c.display.Printf("warning: anyone who can reach this address can see these runs and searches, " +
			"and the trials' logs; --token-file would stop them")
	default:
		c.display.Printf("warning: the token crosses the network as plain text; a proxy with TLS would hide it")
	}
	url := urlOf(listener)
	c.display.Printf("Open %s/ in a browser. Ctrl-C stops.", url)
	if err := c.print(fields{"url": url}, ""); err != nil {
		return err
	}

	server := &http.Server{
		Handler:           guardHosts(dashboard.New(config), listener, c.addr, c.allowHosts),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() }) // a request that is cut short loses nothing
	defer stop()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func onLoopback(listener net.Listener) bool { return listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// guardHosts makes a dashboard refuse other hosts and origins, if it is on loopback or some are allowed.
func guardHosts(h http.Handler, listener net.Listener, addr string, allowed []string) http.Handler {
	if !onLoopback(listener) && len(allowed) == 0 {
		return h
	}
	return web.Guard(h, withOwnName(allowed, addr))
}

// checkDirs refuses a file. A folder that does not exist is allowed, since a run may be about to make it.
func (c *dashboardCommand) checkDirs(dirs []string) error {
	for _, dir := range dirs {
		info, err := os.Stat(dir)
		switch {
		case remote.IsURL(dir):
			return fmt.Errorf("%s is a URL: the dashboard reads only local folders", dir)
		case errors.Is(err, fs.ErrNotExist):
			c.display.Printf("There is no folder %s yet: waiting for it.", dir)
		case err != nil:
			return err
		case !info.IsDir():
			return fmt.Errorf("%s is a file: name the folder of a run or a search, or one above it", dir)
		}
	}
	return nil
}
