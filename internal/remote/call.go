package remote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// A call is one thing that is asked of a server, over as many tries as it takes. Each request is a try.
type call struct {
	ctx    context.Context
	client Client
	url    string
	query  url.Values // for a service, whose addresses have none
	server *server
	offset int64 // in the file, of the next byte that is wanted
	retries

	// The current try.
	body      io.ReadCloser // nil between tries
	accepted  bool          // the server has answered with the file
	tryCtx    context.Context
	cancelTry context.CancelCauseFunc
	watchdog  *time.Timer // cancels the try; it runs only while the call waits for the server
}

func (c Client) newCall(ctx context.Context, url string) call {
	return call{ctx: ctx, client: c.withDefaults(), url: url, server: serverAt(url)}
}

// repeat makes tries until one succeeds, or it must give up.
func (c *call) repeat(try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if err := c.backOff(err); err != nil {
			return err
		}
	}
}

// newRequest begins a try, which endTry must follow. Every request that this package sends is made here.
func (c *call) newRequest(method string) (*http.Request, error) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	c.tryCtx, c.cancelTry, c.accepted = ctx, cancel, false
	stall := c.client.Stall
	c.watchdog = time.AfterFunc(stall, func() { cancel(fmt.Errorf("the server sent nothing for %v", stall)) })

	var err error
	c.patience, err = c.client.patience() // a bad setting must not lie hidden until the first outage
	if err != nil {
		return nil, permanentError{err}
	}
	address, err := parse(c.url)
	if err != nil {
		return nil, permanentError{err}
	}
	if c.query != nil {
		address.RawQuery = c.query.Encode()
	}
	request := &http.Request{Method: method, URL: address, Header: http.Header{}}

	// Sizes, checksums and ranges are those of the stored file. Without this header, net/http would decompress
	// a .gz file that its server labels as encoded.
	request.Header.Set("Accept-Encoding", "identity")
	if err := c.client.authorize(request); err != nil {
		return nil, permanentError{err}
	}
	return request.WithContext(ctx), nil
}

// send sends a try's request, and sets c.body to that of its response. A response that is neither a success nor a
// redirect that was not followed is an error.
func (c *call) send(request *http.Request, redirect redirectPolicy) (*http.Response, error) {
	defer c.watchdog.Stop()
	client := *http.DefaultClient // whose transport a program may have replaced
	client.CheckRedirect = redirect

	var response *http.Response
	var err error
	if service := services[request.URL.Scheme]; service != nil {
		response, err = service.Send(&client, request)
	} else {
		response, err = client.Do(request)
	}
	if withURL, ok := err.(*url.Error); ok {
		return nil, withURL.Err // the URL may hold secrets
	}
	if err != nil {
		return nil, err
	}

	c.body = response.Body
	redirected := request.Method == http.MethodHead && response.Header.Get("Location") != ""
	if response.StatusCode/100 != 2 && !redirected {
		return nil, refusal(response)
	}
	c.accepted = true
	c.server.noteAnswer()
	return response, nil
}

// readBody reads from the current response. The watchdog stops between reads, since the caller may be slow too.
func (c *call) readBody(p []byte) (int, error) {
	c.watchdog.Reset(c.client.Stall)
	defer c.watchdog.Stop()
	return c.body.Read(p)
}

// endTry releases what the current try holds. It may be called again.
func (c *call) endTry() {
	if c.body != nil {
		c.body.Close()
		c.body = nil
	}
	c.watchdog.Stop()
	c.cancelTry(nil)
}
