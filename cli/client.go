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
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// errUnreachable means that a request got no response at all.
var errUnreachable = errors.New("no answer")

// A client sends images to one served model.
type client struct {
	url       string
	info      models.Info
	described bool // whether info came from the server, and is not the default architecture's
}

// newClient asks the server for its model's description, which says how to preprocess images.
// A server that answers with anything else is taken to serve the default architecture.
func newClient(ctx context.Context, url string) (*client, error) {
	var info models.Info
	err := callJSON(ctx, http.MethodGet, url, nil, &info)
	if errors.Is(err, errUnreachable) {
		return nil, err
	}
	if err == nil && info.Kind != models.Classifier {
		return nil, fmt.Errorf("%s is no classifier, so its answer cannot be compared with a label", remote.Redact(url))
	}
	if err == nil && info.Preprocess.Check() == nil {
		return &client{url: url, info: info, described: true}, nil
	}

	m, err := models.New(models.Architecture{Name: models.Default}, 0)
	if err != nil {
		return nil, err
	}
	return &client{url: url, info: m.Info}, nil
}

// classify returns the class of an image, and the version that answered.
func (c *client) classify(ctx context.Context, image *vision.Image) (class, version int, err error) {
	body, err := c.requestBody(image)
	if err != nil {
		return 0, 0, err
	}
	var answer struct {
		Result  []*int // a pointer tells null from class 0
		Version int
	}
	if err := callJSON(ctx, http.MethodPost, c.url, body, &answer); err != nil {
		return 0, 0, err
	}
	if len(answer.Result) != 1 || answer.Result[0] == nil || *answer.Result[0] < 0 {
		return 0, 0, fmt.Errorf(`%s did not answer with one class in "result"`, remote.Redact(c.url))
	}
	return *answer.Result[0], answer.Version, nil
}

// requestBody preprocesses an image, and encodes it as {"images": [1][C][H][W]}.
func (c *client) requestBody(image *vision.Image) ([]byte, error) {
	preprocess := c.info.Preprocess
	values := make([]float32, graph.Size(preprocess.Shape()))
	if err := preprocess.Apply(values, image); err != nil {
		return nil, err
	}
	rows := slices.Collect(slices.Chunk(values, preprocess.Crop))
	channels := slices.Collect(slices.Chunk(rows, preprocess.Crop))
	return json.Marshal(fields{"images": [][][][]float32{channels}})
}

// callJSON sends a request to a model server, with the environment's token if any, and decodes the response
// into answer.
func callJSON(ctx context.Context, method, url string, body []byte, answer any) error {
	shown := remote.Redact(url)
	const (
		timeout     = 20 * time.Second
		maxResponse = 16 << 20
	)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		cause := errors.Unwrap(err) // err itself would repeat the URL
		return fmt.Errorf("%w from %s: %w; is gaggle serve running there?", errUnreachable, shown, cause)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", shown, err)
	}

	if response.StatusCode != http.StatusOK {
		failure := struct{ Error string }{string(text)}
		_ = json.Unmarshal(text, &failure) // a body that is not {"error": …} is shown as it is
		return fmt.Errorf("%s answered %s: %.300s", shown, response.Status, failure.Error)
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("%s did not answer with the expected JSON: %.100q", shown, text)
	}
	return nil
}
