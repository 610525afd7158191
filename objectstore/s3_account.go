package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

// An awsAccount is what AWS's variables and files say.
type awsAccount struct {
	endpoint    *url.URL // nil for Amazon's
	region      string
	credentials *credentials.Credentials // nil for anonymous requests
}

func loadAWSAccount() (*awsAccount, error) {
	profile, err := loadProfile()
	if err != nil {
		return nil, err
	}
	a := &awsAccount{
		region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile["region"], "us-east-1"),
	}
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profile["endpoint_url"])
	if endpoint != "" {
		a.endpoint, err = url.Parse(endpoint)
		if err != nil || a.endpoint.Scheme != "http" && a.endpoint.Scheme != "https" {
			return nil, errors.New("the endpoint of S3, in AWS_ENDPOINT_URL or the profile, " +
				"must begin with http:// or https://")
		}
	}
	provider, err := providerFor(profile)
	if provider != nil {
		a.credentials = credentials.New(provider)
	}
	return a, err
}

// providerFor picks the source of credentials in the order of AWS's own tools, or none.
// The library's chain is not used, since it turns any mistake into an anonymous request.
func providerFor(profile map[string]string) (credentials.Provider, error) {
	isSet := func(variable string) bool { return os.Getenv(variable) != "" }
	hasKey := isSet("AWS_ACCESS_KEY_ID") || isSet("AWS_ACCESS_KEY")
	hasSecret := isSet("AWS_SECRET_ACCESS_KEY") || isSet("AWS_SECRET_KEY")
	hasRole := isSet("AWS_WEB_IDENTITY_TOKEN_FILE") || // each of these leads away from the metadata server
		isSet("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || isSet("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	inProfile := cmp.Or(profile["aws_access_key_id"], profile["aws_secret_access_key"],
		profile["credential_process"], profile["sso_session"], profile["sso_start_url"]) != ""

	switch {
	case hasKey != hasSecret:
		return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	case hasKey:
		return new(credentials.EnvAWS), nil
	case profile["role_arn"] != "":
		return nil, errors.New("the AWS profile assumes a role, which is not supported: " +
			"set the variables that `aws configure export-credentials --format env` prints")
	case inProfile:
		return new(credentials.FileAWSCredentials), nil
	case hasRole || wantsInstanceCredentials():
		return new(credentials.IAM), nil
	}
	return nil, nil
}

// loadProfile returns the settings of the chosen profile, from both of AWS's files. Only the default may be missing.
func loadProfile() (map[string]string, error) {
	home, _ := os.UserHomeDir() // without one there are no usual files
	name := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	settings := map[string]string{}
	found := name == "default"
	for _, path := range []string{
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")),
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")),
	} {
		file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true}, path)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be read as AWS's settings", path) // err would quote a line of it
		}
		for _, title := range []string{name, "profile " + name} {
			if file.HasSection(title) {
				found = true
				maps.Copy(settings, file.Section(title).KeysHash())
			}
		}
	}
	if !found {
		return nil, fmt.Errorf("AWS_PROFILE is %q, and AWS's files have no such profile", name)
	}
	return settings, nil
}

// keys returns the current credentials, which are empty for anonymous requests.
func (a *awsAccount) keys(ctx context.Context) (credentials.Value, error) {
	if a.credentials == nil {
		return credentials.Value{}, nil
	}
	keys, err := await(ctx, func() (credentials.Value, error) {
		return a.credentials.GetWithContext(&credentials.CredContext{Client: credentialClient()})
	})
	if err != nil {
		return keys, credentialError{"AWS", err}
	}
	return keys, nil
}
