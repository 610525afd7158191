package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/train"
)

func (a *app) query() *cobra.Command {
	var spec string
	endpoint := "http://" + defaultAddr
	cmd := &cobra.Command{
		Use:   "query N",
		Short: "Send a test image to a server, and check its answer",
		Long: `Send test image N, counted from 0, to a server, and compare its answer with the label.

Without --data, the image is from the built-in dataset that the served model was trained on, or else from sample.`,
		Example: "  gaggle query 6\n  gaggle query 6 --data photos --url 127.0.0.1:8000/resnet18",
		Args:    arguments("N"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			n, err := parseInt(args[0], 0, math.MaxInt32)
			if err != nil {
				return usagef("N is %q: %w", args[0], err)
			}
			c, err := newClient(ctx, withModel(ctx, endpoint))
			if err != nil {
				return err
			}
			if spec == "" {
				spec = a.dataOf(c)
			}
			d, err := a.open(ctx, spec, testImages)
			if err != nil {
				return err
			}
			defer d.Close()
			q, err := ask(ctx, c, d, n)
			if err != nil {
				return err
			}
			return a.print(fields{"example": n, "label": q.label, "response": q.response, "correct": q.correct(), "version": q.version}, "%v", q)
		}),
	}
	dataFlag(cmd, &spec, "data", "the data")
	addFlag(cmd, &endpoint, "url", "URL", "the model's URL; a server's alone means its only model, or else /"+defaultName, modelURL)
	a.sourceFlags(cmd)
	return cmd
}

func modelURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("expected a URL such as http://" + defaultAddr + "/" + defaultName)
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = ""
	}
	return u.String(), nil
}

// withModel completes the URL of a server with the name of its only model, or else ConvNet's.
func withModel(ctx context.Context, endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil || u.Path != "" {
		return endpoint
	}
	var index struct{ Models []struct{ Name string } }
	if err := (&client{url: u.JoinPath("_", "status").String()}).call(ctx, http.MethodGet, nil, &index); err == nil && len(index.Models) == 1 {
		return u.JoinPath(index.Models[0].Name).String()
	}
	return u.JoinPath(defaultName).String()
}

func (a *app) dataOf(c *client) string {
	if seen := c.info.Seen; len(seen) > 0 {
		name := seen[len(seen)-1].Name // from the server, so it must not be taken for a path or a URL
		if kind, _ := source.KindOf(name); kind == source.Builtin {
			return name
		}
	}
	if c.described {
		a.display.Printf("Using the Fashion-MNIST images of --data sample, since the model names no built-in dataset.")
	}
	return source.Sample
}

// An answered query compares a server's response with a label.
type answered struct {
	client                            *client
	example, label, response, version int
}

func ask(ctx context.Context, c *client, d *source.Dataset, n int) (q answered, err error) {
	var e data.Example
	var examples data.Dataset[data.Example] = d
	if c.described {
		examples = train.MatchKnownClasses(d, &c.info)
	}
	if err := examples.Read(ctx, n, &e); err != nil {
		return q, fmt.Errorf("the test images of %s: %w", d, err)
	}
	q = answered{client: c, example: n, label: e.Label}
	q.response, q.version, err = c.classify(ctx, &e.Image)
	return q, err
}

func (q answered) correct() bool { return q.label == q.response }

func (q answered) String() string {
	return fmt.Sprintf("Example %d: label %s, response %s, correct: %v",
		q.example, className(&q.client.info, q.label), className(&q.client.info, q.response), q.correct())
}
