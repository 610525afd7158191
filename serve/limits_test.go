package serve

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestSlowClientsAreCutOff(t *testing.T) {
	f := start(t, Config{Timeout: 300 * time.Millisecond}, always(2))
	slowBody, slowHeader := f.dial(t, len(good), good[:10]), Must(net.Dial("tcp", f.addr))
	defer slowHeader.Close()
	OK(slowHeader.SetDeadline(time.Now().Add(time.Minute)))
	Must(io.WriteString(slowHeader, "POST /mnist HTTP/1.1\r\n"))
	if a := hear(slowBody); !a.is(408, "300ms") {
		t.Errorf("got %v", a)
	}
	if _, err := io.ReadAll(slowHeader); err != nil {
		t.Errorf("unfinished headers gave %v, want the connection closed", err)
	}
}

func TestSlowClientsTakeNoPlaceAndLittleMemory(t *testing.T) {
	f := start(t, Config{Queue: 1}, always(2))
	for range 4 {
		f.dial(t, 200<<20, "{")
	}
	Eventually(t, "a first buffer for each", func() bool { return f.requestBytes.Load() == 4*64<<10 })
	if a := f.post(good); a.status != 200 {
		t.Errorf("got %v", a)
	}
}

func TestBodyLimits(t *testing.T) {
	const limit = 100_000
	f := start(t, Config{MaxBody: limit}, always(2))
	for size, want := range map[int]int{64 << 10: 200, limit: 200, limit + 1: 413} {
		body := good + strings.Repeat(" ", size-len(good))
		sized, chunked := f.post(body), ask("POST", f.url+"/mnist", io.MultiReader(strings.NewReader(body)))
		if sized.status != want || chunked.status != want {
			t.Errorf("%d bytes got %v, and in chunks %v", size, sized, chunked)
		}
	}
	if a := hear(f.dial(t, 1<<30, "")); !a.is(413, "100000 bytes") {
		t.Errorf("a body that was only announced got %v", a)
	}
	if a := f.post(good, "X-Long", strings.Repeat("x", 80<<10)); a.status != 431 {
		t.Errorf("long headers got %v", a)
	}
	f.requestBytes.Add(256 << 20)
	if a := f.post(good); a.status != 200 {
		t.Errorf("with the memory taken by other models, got %v", a)
	}
	f.model().ownBytes.Add(256 << 20)
	if a := f.post(good); !a.is(503, "memory") {
		t.Errorf("with no memory left, got %v", a)
	}
	f.requestBytes.Add(-256 << 20)
	if a := start(t, Config{MaxBody: math.MaxInt64, Timeout: math.MaxInt64}, always(2)).post(good); a.status != 200 {
		t.Errorf("with no limits, got %v", a)
	}
}

func TestContentLimits(t *testing.T) {
	f, file := start(t, Config{}, always(2)), Stripes(0).PNG(0)
	huge := slices.Clone(file)
	copy(huge[16:], []byte{0, 0, 0x23, 0x28, 0, 0, 0x23, 0x28})
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	nested := func(depth int) string {
		return `{"x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "," + good[1:]
	}
	damaged, kind := form(file, file[:200])
	empty, _ := form()
	for _, c := range []struct {
		body, kind string
		status     int
		want       string
	}{
		{string(huge), "", 413, "9000×9000"},
		{nested(32), "", 200, "result"},
		{nested(33), "", 400, "32 deep"},
		{string(file), "application/x-www-form-urlencoded", 200, "result"},
		{"text", "image/png", 400, "image 0"},
		{damaged, kind, 400, `image 1, "1.png"`},
		{damaged[:300], kind, 400, "cannot be read"},
		{damaged, "multipart/form-data", 400, "cannot be read"},
		{empty, kind, 400, "no image file"},
	} {
		if a := f.post(c.body, "Content-Type", c.kind); !a.is(c.status, c.want) {
			t.Errorf("got %v, want %d with %q", a, c.status, c.want)
		}
	}
	for files, want := range map[int]string{42_800: "up to 42799 images", maxFiles + 1: "more than 65536 files"} {
		if a := f.infer(binaryInput("BYTES", make([]byte, 4*files), files)); !a.is(413, want) {
			t.Errorf("%d files got %v", files, a)
		}
	}
}

func TestToken(t *testing.T) {
	f := start(t, Config{Token: "secret"}, always(2))
	f.Handle("GET /_/own", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeOK(w, 1) }))
	for route, status := range map[string]int{
		"POST /mnist": 200, "GET /mnist": 200, "GET /metrics": 200, "GET /_/status": 200, "GET /_/own": 200,
		"GET /v2": 200, "GET /other": 404, "GET /a/b": 404,
		"GET /v2/models/mnist": 200, "GET /v2/models/mnist/ready": 200, "POST /v2/models/mnist/infer": 400,
	} {
		method, path, _ := strings.Cut(route, " ")
		for given, want := range map[string]int{"": 401, "Bearer": 401, "Bearer secre": 401, "Basic secret": 401, "bearer secret": status} {
			a := ask(method, f.url+path, strings.NewReader(good), "Authorization", given)
			if a.status != want || want == 401 && (a.header.Get("WWW-Authenticate") != "Bearer" || a.is(401, "mnist")) {
				t.Errorf("%s with %q got %v, want %d", route, given, a, want)
			}
		}
	}
	if live, ready := f.get("/v2/health/live"), f.get("/v2/health/ready"); live.status != 200 || ready.status != 200 {
		t.Errorf("the checks of health got %v and %v", live, ready)
	}
}

func TestTLS(t *testing.T) {
	lender := httptest.NewUnstartedServer(nil) // of a certificate, and a client that trusts it
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	f := start(t, Config{TLS: &tls.Config{Certificates: lender.TLS.Certificates}}, always(2))
	response := Must(lender.Client().Post("https://"+f.addr+"/mnist", "", strings.NewReader(good)))
	if a := receive(response); !slices.Equal(a.Result, []int{2}) || response.ProtoMajor != 2 {
		t.Errorf("got %v, over %s", a, response.Proto)
	}
	if a := f.get("/mnist"); a.status != 400 {
		t.Errorf("plain HTTP got %v", a)
	}
}

func TestAFormMayHaveExactlyTheMostParts(t *testing.T) {
	for parts, want := range map[int]error{maxFiles: nil, maxFiles + 1: errTooManyFiles} {
		body, kind := form(make([][]byte, parts-1)...) // which adds a field
		x := exchange{body: []byte(body)}
		if err := x.readForm(kind); !errors.Is(err, want) {
			t.Errorf("%d parts gave %v, want %v", parts, err, want)
		}
	}
}
