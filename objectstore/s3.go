package objectstore

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// s3 is the [remote.Service] of Amazon S3, and of the servers that speak its protocol.
// It takes signatures and credentials from minio-go, and not its client, which has retries of its own.
type s3 struct {
	account cached[*awsAccount]
	regions sync.Map // by bucket, where a server has named another than the account's
}

// emptyHash is the SHA-256 of a request without a body.
const emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

var (
	regionName = regexp.MustCompile(`^[a-z0-9-]{1,40}$`)
	hostLabel  = regexp.MustCompile(`^[a-z0-9-]{1,63}$`) // a bucket that Amazon's certificates cover
)

// Send implements [remote.Service]. If the bucket turns out to be in another region, it asks there.
func (s *s3) Send(client *http.Client, request *http.Request) (*http.Response, error) {
	account, err := s.account.get("AWS_", loadAWSAccount)
	if err != nil {
		return nil, remote.Permanent(err)
	}
	bucket := request.URL.Host
	region := account.region
	if known, ok := s.regions.Load(bucket); ok {
		region = known.(string)
	}
	response, err := sendSigned(client, request, account, region)
	if err != nil {
		return nil, err
	}

	actual := response.Header.Get("X-Amz-Bucket-Region")
	if response.StatusCode/100 == 2 || actual == region || !regionName.MatchString(actual) {
		return response, nil
	}
	response.Body.Close()
	s.regions.Store(bucket, actual)
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return sendSigned(client, request, account, actual)
}

// sendSigned sends a copy of a request for an s3:// address to a region's server.
func sendSigned(client *http.Client, request *http.Request, account *awsAccount,
	region string) (*http.Response, error) {
	keys, err := account.keys(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL = objectURL(account.endpoint, region, request.URL)
	const hashHeader = "X-Amz-Content-Sha256"
	request.Header.Set(hashHeader, cmp.Or(request.Header.Get(hashHeader), emptyHash))

	// A signature covers one host and path, so a redirect is no way to the object.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return direct.Do(signer.SignV4(*request, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, region))
}

// objectURL returns where an endpoint serves an s3:// address. A nil endpoint is Amazon's.
func objectURL(endpoint *url.URL, region string, object *url.URL) *url.URL {
	bucket := object.Host
	u := &url.URL{Scheme: "https", Host: "s3." + region + ".amazonaws.com", Path: "/" + bucket + object.Path}
	if strings.HasPrefix(region, "cn-") {
		u.Host += ".cn"
	}
	switch {
	case endpoint != nil:
		u.Scheme, u.Host = endpoint.Scheme, endpoint.Host
		u.Path = strings.TrimSuffix(endpoint.Path, "/") + u.Path
	case hostLabel.MatchString(bucket):
		u.Host, u.Path = bucket+"."+u.Host, object.Path
	}
	u.RawPath = s3utils.EncodePath(u.Path)
	u.RawQuery = s3utils.QueryEncode(object.Query())
	return u
}

// Page implements [remote.Service], with ListObjectsV2.
func (*s3) Page(ctx context.Context, c remote.Client, folder *url.URL, token string) ([]remote.Object, string, error) {
	prefix := strings.TrimPrefix(folder.Path, "/")
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "encoding-type": {"url"}} // XML cannot hold every name
	if token != "" {
		query.Set("continuation-token", token)
	}
	body, _, err := c.Ask(ctx, "s3://"+folder.Host, query)
	if err != nil {
		return nil, "", err
	}

	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		EncodingType          string
		IsTruncated           bool
		NextContinuationToken string
		Contents              []struct {
			Key, ETag string
			Size      int64
		}
	}
	if err := xml.Unmarshal(body, &page); err != nil {
		return nil, "", fmt.Errorf("the reply is not a listing of S3: %w", err)
	}
	if page.IsTruncated && page.NextContinuationToken == "" {
		return nil, "", fmt.Errorf("the server cut its listing short at %d files, with no way on", len(page.Contents))
	}

	var objects []remote.Object
	for _, o := range page.Contents {
		if page.EncodingType == "url" {
			if o.Key, err = url.QueryUnescape(o.Key); err != nil {
				return nil, "", fmt.Errorf("the listing has a damaged name: %w", err)
			}
		}
		if name, inside := strings.CutPrefix(o.Key, prefix); inside {
			objects = append(objects, remote.Object{Name: name, Size: o.Size, Tag: o.ETag})
		}
	}
	if !page.IsTruncated {
		return objects, "", nil
	}
	return objects, page.NextContinuationToken, nil
}
