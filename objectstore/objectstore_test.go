package objectstore

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/remote"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// awkward are names that need escaping, in order. Each file holds its own name.
var awkward = []string{"100% #1?.tar", "a+b c.tar", "café/é.tar"}

// intercept answers every request of the process, to whatever host, so that none leaves it.
// It also clears the user's credentials.
func intercept(t *testing.T, handle http.HandlerFunc) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		for _, prefix := range []string{"AWS_", "GOOGLE_", "CLOUDSDK_", "STORAGE_", "HF_", "GAGGLE_INSTANCE"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	home := t.TempDir()
	for _, name := range []string{"HOME", "HF_HOME", "AWS_TEST_HOME", "GOOGLE_TEST_HOME"} { // the last two end caching
		t.Setenv(name, home)
	}
	old := http.DefaultClient.Transport
	http.DefaultClient.Transport = transport(handle)
	t.Cleanup(func() { http.DefaultClient.Transport = old })
}

type transport http.HandlerFunc

func (handle transport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	handle(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func writeHome(t *testing.T, name, text string) {
	path := filepath.Join(os.Getenv("HOME"), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

// checkFolder lists a folder of the awkward files, and reads each.
func checkFolder(t *testing.T, folder string) {
	t.Helper()
	var names []string
	for _, o := range Must(remote.Client{}.List(t.Context(), folder)) {
		names = append(names, o.Name)
		body := Must(remote.Client{}.Open(t.Context(), remote.Join(folder, o.Name), ""))
		content := Must(io.ReadAll(body))
		if string(content) != o.Name || o.Size != int64(len(content)) || o.Tag == "" {
			t.Errorf("%+v holds %q", o, content)
		}
		_ = body.Close()
	}
	if !slices.Equal(names, awkward) {
		t.Errorf("listed %q", names)
	}
}

// pageAt returns the one file of the page that a token names, and the next token.
func pageAt(token string) (name, next string) {
	i, _ := strconv.Atoi(token)
	if i+1 < len(awkward) {
		next = strconv.Itoa(i + 1)
	}
	return awkward[i], next
}

func TestS3FindsTheRegionAndListsByPages(t *testing.T) {
	intercept(t, func(w http.ResponseWriter, r *http.Request) {
		signed := strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/")
		name, next := pageAt(r.URL.Query().Get("continuation-token"))
		switch {
		case r.URL.Host != "photos.s3.eu-west-1.amazonaws.com" || !signed:
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			w.WriteHeader(http.StatusMovedPermanently)
		case r.URL.Query().Get("prefix") == "d/":
			_, _ = fmt.Fprintf(w, `<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%v</IsTruncated>
				<NextContinuationToken>%s</NextContinuationToken><Contents><Key>d/folder/</Key></Contents>
				<Contents><Key>%s</Key><Size>%d</Size><ETag>x</ETag></Contents></ListBucketResult>`,
				next != "", next, url.QueryEscape("d/"+name), len(name))
		default:
			_, _ = io.WriteString(w, strings.TrimPrefix(r.URL.Path, "/d/"))
		}
	})
	writeHome(t, ".aws/credentials", "[default]\naws_access_key_id = KEY\naws_secret_access_key = secret\n")
	checkFolder(t, "s3://photos/d")
}

func TestS3Credentials(t *testing.T) {
	for _, c := range []struct{ settings, want string }{
		{"", "https://b.s3.us-east-1.amazonaws.com/k anonymous"},
		{"AWS_PROFILE=work", "http://work.example/b/k WORK/eu-north-1"},
		{"AWS_PROFILE=work AWS_ACCESS_KEY_ID=E AWS_SECRET_ACCESS_KEY=s AWS_REGION=r", "http://work.example/b/k E/r"},
		{"AWS_ENDPOINT_URL=http://any.example AWS_ENDPOINT_URL_S3=https://s3.example/p/",
			"https://s3.example/p/b/k anonymous"},
		{"AWS_PROFILE=other", "no such profile"},
		{"AWS_PROFILE=role", "assumes a role"},
		{"AWS_ACCESS_KEY_ID=ENV", "only one of"},
		{"AWS_ENDPOINT_URL=localhost:9000", "must begin with http"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			intercept(t, func(w http.ResponseWriter, r *http.Request) {
				who := "anonymous"
				if _, scope, signed := strings.Cut(r.Header.Get("Authorization"), "Credential="); signed {
					parts := strings.Split(scope, "/")
					who = parts[0] + "/" + parts[2]
				}
				_, _ = fmt.Fprint(w, r.URL, " ", who)
			})
			writeHome(t, ".aws/config", "[profile work]\nregion = eu-north-1\nendpoint_url = http://work.example\n"+
				"[profile role]\nrole_arn = x\n")
			writeHome(t, ".aws/credentials", "[work]\r\naws_access_key_id=WORK\r\naws_secret_access_key=s\r\n")
			for setting := range strings.FieldsSeq(c.settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			got, _, err := remote.Client{}.Get(t.Context(), "s3://b/k", 100)
			if !strings.Contains(fmt.Sprint(string(got), err), c.want) {
				t.Errorf("%s, %v", got, err)
			}
		})
	}
}

func TestGoogleCloudStorage(t *testing.T) {
	host, token := "storage.googleapis.com", "Bearer fresh"
	intercept(t, func(w http.ResponseWriter, r *http.Request) {
		name, next := pageAt(r.URL.Query().Get("pageToken"))
		switch {
		case r.URL.Host == "oauth2.googleapis.com" && r.FormValue("refresh_token") == "lasting":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token": "fresh", "expires_in": 3600}`)
		case r.URL.Host != host || r.Header.Get("Authorization") != token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/storage/v1/b/photos/o" && r.URL.Query().Get("prefix") == "d/":
			item := map[string]string{"name": "d/" + name, "size": strconv.Itoa(len(name)), "generation": "1"}
			_ = json.NewEncoder(w).Encode(map[string]any{"nextPageToken": next, "items": []any{item}})
		default:
			_, _ = io.WriteString(w, strings.TrimPrefix(r.URL.Path, "/photos/d/"))
		}
	})
	writeHome(t, ".config/gcloud/application_default_credentials.json",
		`{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "lasting"}`)
	checkFolder(t, "gs://photos/d/")

	host, token = "emulator.example:4443", ""
	t.Setenv("STORAGE_EMULATOR_HOST", host)
	checkFolder(t, "gs://photos/d/")
}

func TestCredentialsAreAskedForAgainUnlessRefused(t *testing.T) {
	for _, c := range []struct {
		address string
		status  int
		works   bool
	}{{"s3://b/k", 503, true}, {"gs://b/k", 503, true}, {"gs://b/k", 400, false}} {
		failed := false
		intercept(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch {
			case strings.HasSuffix(r.URL.Path, "/k"):
			case !failed:
				failed = true
				w.WriteHeader(c.status)
			default:
				_, _ = io.WriteString(w, `{"access_token": "a", "AccessKeyId": "b", "SecretAccessKey": "c"}`)
			}
		})
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1/role")
		writeHome(t, ".config/gcloud/application_default_credentials.json",
			`{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}`)
		_, _, err := remote.Client{Pause: time.Microsecond}.Get(t.Context(), c.address, 1)
		if !failed || c.works != (err == nil) {
			t.Errorf("%s after %d: %v", c.address, c.status, err)
		}
	}
}

func TestASilentSourceOfCredentialsIsGivenUp(t *testing.T) {
	asked := make(chan bool)
	intercept(t, func(http.ResponseWriter, *http.Request) {
		asked <- true
		<-t.Context().Done()
	})
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1/role")
	_, err := remote.Client{Stall: time.Millisecond, Tries: 1}.Open(t.Context(), "s3://b/k", "")
	WantError(t, err, "getting credentials for AWS", "nothing for 1ms")
	<-asked
}

func TestHubDatasets(t *testing.T) {
	intercept(t, func(w http.ResponseWriter, r *http.Request) {
		name, next := pageAt(r.URL.Query().Get("cursor"))
		file, isFile := strings.CutPrefix(r.URL.EscapedPath(), "/datasets/us/pets/resolve/refs%2Fconvert%2Fparquet/d/")
		switch onHub := r.URL.Host == "huggingface.co"; {
		case onHub != (r.Header.Get("Authorization") == "Bearer hf_x"):
			t.Errorf("%s has the headers %v", r.URL, r.Header)
		case !onHub:
			_, _ = io.WriteString(w, r.URL.Path[1:])
		case isFile:
			http.Redirect(w, r, "https://cdn.huggingface.co/"+file, http.StatusFound)
		case r.URL.EscapedPath() == "/api/datasets/us/pets/tree/refs%2Fconvert%2Fparquet/d":
			if next != "" {
				w.Header().Set("Link", `<https://other.example/tree?cursor=`+next+`>; rel="next"`)
			}
			entry := map[string]any{"type": "file", "path": "d/" + name, "size": len(name), "oid": "1"}
			_ = json.NewEncoder(w).Encode([]any{entry, map[string]any{"type": "directory", "path": "d/café"}})
		default:
			w.Header().Set("X-Error-Code", "RepoNotFound")
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	writeHome(t, "token", "hf_x\n")
	checkFolder(t, "hf://datasets/us/pets@refs/convert/parquet/d")
	checkFolder(t, "hf://datasets/us/pets@~parquet/d/")

	_, err := remote.Client{}.List(t.Context(), "hf://datasets/us/pest")
	if !strings.Contains(fmt.Sprint(err), "no such repository") {
		t.Error(err)
	}
}
