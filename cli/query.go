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
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/train"
)

// queryCommand holds the flags of gaggle query.
type queryCommand struct {
	*app
	dataSpec string
	url      string // of a model, or of a server alone
}

func (a *app) query() *cobra.Command {
	c := &queryCommand{app: a, url: "http://" + defaultAddr}
	cmd := &cobra.Command{
		Use:   "query N",
		Short: "Send a test image to a server, and check its answer",
		Long: `Send test image N, counted from 0, to a server, and compare its answer with the label.

Without --data, the image is from the built-in dataset that the served model was trained on, or else from sample.`,
		Example: "  gaggle query 6\n  gaggle query 6 --data photos --url 127.0.0.1:8000/resnet18",
		Args:    arguments("N"),
		RunE:    a.action(c.run),
	}
	dataFlag(cmd, &c.dataSpec, "data", "the data")
	addFlag(cmd, &c.url, "url", "URL",
		"the model's URL; a server's alone means its only model, or else /"+defaultName, parseURL)
	a.sourceFlags(cmd)
	return cmd
}

func (c *queryCommand) run(ctx context.Context, args []string) error {
	example, err := parseInt(args[0], 0, math.MaxInt32)
	if err != nil {
		return usagef("N is %q: %w", args[0], err)
	}
	model, err := newClient(ctx, modelURL(ctx, c.url))
	if err != nil {
		return err
	}

	if c.dataSpec == "" {
		c.dataSpec = c.defaultData(model)
	}
	d, err := c.openData(ctx, c.dataSpec, testImages)
	if err != nil {
		return err
	}
	defer d.Close()

	r, err := model.query(ctx, d, example)
	if err != nil {
		return err
	}
	c.describeData(ctx, asData, d)
	result := fields{
		"example":  example,
		"label":    r.label,
		"response": r.response,
		"correct":  r.correct(),
		"version":  r.version,
	}
	return c.print(result, "%v", r)
}

// parseURL parses --url, whose scheme may be left out. The URL of a server alone is returned with no path at all.
func parseURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New("expected a URL such as http://" + defaultAddr + "/" + defaultName)
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = ""
	}
	return u.String(), nil
}

// modelURL completes the URL of a server with the name of its only model, or else with the default name.
// A URL that has a path already is returned as it is.
func modelURL(ctx context.Context, endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil || u.Path != "" {
		return endpoint
	}
	var status struct{ Models []struct{ Name string } }
	err = callJSON(ctx, http.MethodGet, u.JoinPath("_", "status").String(), nil, &status)
	if err == nil && len(status.Models) == 1 {
		return u.JoinPath(status.Models[0].Name).String()
	}
	return u.JoinPath(defaultName).String()
}

// defaultData returns the dataset that the served model was last trained on if that is built in, and else the sample.
func (c *queryCommand) defaultData(model *client) string {
	if seen := model.info.Seen; len(seen) > 0 {
		name := seen[len(seen)-1].Name // from the server, so it must not be opened as a path or a URL
		if kind, _ := source.KindOf(name); kind == source.Builtin {
			return name
		}
	}
	if model.described {
		c.display.Printf("Using the Fashion-MNIST images of --data sample, since the model names no built-in dataset.")
	}
	return source.Sample
}

// A queryResult is a server's response to an example, beside the example's label.
type queryResult struct {
	example    int      // its number in the dataset
	label      int      // the right class
	response   int      // the class that the server gave
	version    int      // of the model that answered
	classNames []string // the model's, if it has any
}

// query sends an example of d to the server. The label is numbered as the model numbers its classes.
func (c *client) query(ctx context.Context, d *source.Dataset, example int) (queryResult, error) {
	var examples data.Dataset[data.Example] = d
	if c.described {
		if err := classes.Find(d.Labels(), c.info.Labels).Err(); err != nil {
			return queryResult{}, fmt.Errorf("%s does not match the model: %w", d, err)
		}
		examples = train.MatchKnownClasses(&c.info, d)
	}
	var e data.Example
	if err := examples.Read(ctx, example, &e); err != nil {
		return queryResult{}, fmt.Errorf("the test images of %s: %w", d, err)
	}

	class, version, err := c.classify(ctx, &e.Image)
	if err != nil {
		return queryResult{}, err
	}
	return queryResult{
		example:    example,
		label:      e.Label,
		response:   class,
		version:    version,
		classNames: c.info.Labels,
	}, nil
}

func (r queryResult) correct() bool { return r.label == r.response }

func (r queryResult) String() string {
	return fmt.Sprintf("Example %d: label %s, response %s, correct: %v",
		r.example, classText(r.classNames, r.label), classText(r.classNames, r.response), r.correct())
}
