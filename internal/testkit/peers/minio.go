package peers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// What a [MinIO] is started with. Its network is its own, so the port is free.
const (
	Bucket    = "bucket"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"

	minioAddress = "127.0.0.1:9000"
)

// A MinIO is a real server of S3, with one bucket.
type MinIO struct {
	dir    string
	server *exec.Cmd // nil while it is down
}

// MinIOPath returns the path of MinIO's server.
func MinIOPath() (string, error) { return program("minio", "minio") }

// IsOffline reports whether this process has no network but loopback, as under bench/peers/offline.
func IsOffline() bool {
	interfaces, err := net.Interfaces()
	leadsOut := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }
	return err == nil && !slices.ContainsFunc(interfaces, leadsOut)
}

// StartMinIO starts a server that keeps its objects in dir. The calling process must run under bench/peers/offline.
func StartMinIO(ctx context.Context, dir string) (*MinIO, error) {
	if !IsOffline() {
		return nil, errors.New("MinIO calls out, so it is started only under bench/peers/offline")
	}
	m := &MinIO{dir: dir}
	if err := m.Restart(ctx); err != nil {
		return nil, err
	}
	if _, err := m.Do(ctx, http.MethodPut, Bucket, nil); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// Env returns the variables that lead a client to the server.
func (m *MinIO) Env() map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL_S3":   "http://" + minioAddress,
		"AWS_ACCESS_KEY_ID":     AccessKey,
		"AWS_SECRET_ACCESS_KEY": SecretKey,
		"AWS_SESSION_TOKEN":     "",
	}
}

// Kill ends the server without warning, if it is running.
func (m *MinIO) Kill() {
	if m.server != nil {
		_ = m.server.Process.Kill()
		_ = m.server.Wait()
		m.server = nil
	}
}

// Restart starts the server again, with the objects that it had, and waits until it answers.
func (m *MinIO) Restart(ctx context.Context) error {
	m.Kill()
	program, err := MinIOPath()
	if err != nil {
		return err
	}
	var log bytes.Buffer
	server := exec.CommandContext(ctx, program, "server", "--quiet", "--address", minioAddress,
		"--certs-dir", filepath.Join(m.dir, "certs"), filepath.Join(m.dir, "objects"))
	server.Env = []string{
		"HOME=" + m.dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off",
	}
	server.Stdout, server.Stderr = &log, &log
	if err := server.Start(); err != nil {
		return err
	}
	m.server = server

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = poll.Until(ctx, func() (bool, error) {
		_, err := m.Do(ctx, http.MethodGet, "", nil)
		return err == nil, nil
	})
	if err != nil {
		m.Kill()
		return fmt.Errorf("waiting for MinIO: %w: %s", err, &log)
	}
	return nil
}

// Do sends one request for "BUCKET/OBJECT", with none of Gaggle's code, and returns the reply if it is a success.
func (m *MinIO) Do(ctx context.Context, method, name string, body []byte) ([]byte, error) {
	address := "http://" + minioAddress + "/" + s3utils.EncodePath(name)
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	response, err := http.DefaultClient.Do(signer.SignV4(*request, AccessKey, SecretKey, "", "us-east-1"))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, name, response.Status, reply)
	}
	return reply, err
}

// Upload copies the files in and below dir to a folder of the bucket, and returns that folder's address.
func (m *MinIO) Upload(ctx context.Context, dir, folder string) (string, error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		_, err = m.Do(ctx, http.MethodPut, path.Join(Bucket, folder, name), content)
		return err
	})
	return "s3://" + path.Join(Bucket, folder), err
}
