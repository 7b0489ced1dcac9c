package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"perch/localdev/client/retry"
	"perch/shared/access"
)

// A new stage and new roles take some seconds to work everywhere.
const (
	smokeTimeout = 90 * time.Second
	smokePause   = 3 * time.Second
)

type probe struct {
	method, path, body string
	withKey            bool
	status             int
	shows              string
}

// probes reach each function, the table and the bucket, and store nothing.
var probes = []probe{
	{method: http.MethodGet, path: "/health", status: http.StatusOK},
	{method: http.MethodGet, path: "/api/v1/agents", status: http.StatusUnauthorized},
	{method: http.MethodGet, path: "/api/v1/agents", withKey: true, status: http.StatusOK, shows: "["},
	{method: http.MethodGet, path: "/api/v1/health", withKey: true, status: http.StatusOK, shows: "pending_chunks"},
	{method: http.MethodPost, path: "/mcp", body: `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, withKey: true, status: http.StatusOK, shows: "post_status"},
	{method: http.MethodGet, path: "/login", status: http.StatusOK, shows: "api_key"},
}

// smokeTest tries the deployed Perch with a key of its own, which it revokes.
func smokeTest(ctx context.Context, keys *access.Service, url string) (err error) {
	by := access.System(access.DefaultWorkspace, "make deploy")
	key, err := keys.CreateKey(ctx, by, "smoke test", access.Viewer)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, keys.RevokeKey(context.WithoutCancel(ctx), by, key.KeyID)) }()

	ctx, cancel := context.WithTimeout(ctx, smokeTimeout)
	defer cancel()
	for _, p := range probes {
		err := retry.Policy{MaxPause: smokePause}.Do(ctx, func(error) bool { return true }, func() error { return p.try(ctx, url, key.Secret) })
		if err != nil {
			return fmt.Errorf("%s %s: %w", p.method, p.path, err)
		}
		fmt.Printf("   %s %s: %d\n", p.method, p.path, p.status)
	}
	return nil
}

func (p probe) try(ctx context.Context, url, key string) error {
	r, err := http.NewRequestWithContext(ctx, p.method, url+p.path, strings.NewReader(p.body))
	if err != nil {
		return err
	}
	if p.body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	if p.withKey {
		r.Header.Set("Authorization", "Bearer "+key)
	}
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && (reply.StatusCode != p.status || !strings.Contains(string(body), p.shows)) {
		return fmt.Errorf("got %s: %.200s", reply.Status, body)
	}
	return err
}
