package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// A client asks one served model.
type client struct {
	url       string
	info      models.Info
	described bool // by the server
}

// newClient asks the server how its model wants images. One that cannot say is taken to serve
// the default architecture.
func newClient(ctx context.Context, url string) (*client, error) {
	c := &client{url: url}
	if err := c.call(ctx, http.MethodGet, nil, &c.info); err == nil && c.info.Preprocess.Check() == nil {
		c.described = true
		return c, nil
	} else if errors.Is(err, errUnreachable) {
		return nil, err
	}
	m, err := models.New(models.Architecture{Name: models.Default}, 0)
	if err != nil {
		return nil, err
	}
	c.info = m.Info
	return c, nil
}

// classify returns the class of an image, and the version that answered.
func (c *client) classify(ctx context.Context, image *vision.Image) (class, version int, err error) {
	p := c.info.Preprocess
	values := make([]float32, graph.Size(p.Shape()))
	if err := p.Apply(values, image); err != nil {
		return 0, 0, err
	}
	channels := slices.Collect(slices.Chunk(slices.Collect(slices.Chunk(values, p.Crop)), p.Crop))
	body, err := json.Marshal(fields{"images": [][][][]float32{channels}})
	if err != nil {
		return 0, 0, err
	}
	var answer struct {
		Result  []*int
		Version int
	}
	if err := c.call(ctx, http.MethodPost, body, &answer); err != nil {
		return 0, 0, err
	}
	if len(answer.Result) != 1 || answer.Result[0] == nil || *answer.Result[0] < 0 {
		return 0, 0, fmt.Errorf(`%s did not answer with one class in "result"`, c.url)
	}
	return *answer.Result[0], answer.Version, nil
}

var errUnreachable = errors.New("no answer")

func (c *client) call(ctx context.Context, method string, body []byte, answer any) error {
	const timeout, maxReply = 20 * time.Second, 16 << 20
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w from %s: %w; is gaggle serve running there?", errUnreachable, c.url, errors.Unwrap(err))
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.url, err)
	}
	if response.StatusCode != http.StatusOK {
		failure := struct{ Error string }{string(text)}
		_ = json.Unmarshal(text, &failure) // any other body is shown as it is
		return fmt.Errorf("%s answered %s: %.300s", c.url, response.Status, failure.Error)
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("%s did not answer with the expected JSON: %.100q", c.url, text)
	}
	return nil
}
