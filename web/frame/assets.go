package frame

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

//go:embed assets templates parts.html
var files embed.FS

// assetTypes names what is served. It does not rely on the host's own table
// of types, which Lambda lacks.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// assets serves each file at an address that holds a hash of its content, so
// that browsers can cache it forever.
type assets struct {
	urls   map[string]string // by name below assets/
	bodies map[string][]byte // by URL
}

func loadAssets() (assets, error) {
	a := assets{urls: map[string]string{}, bodies: map[string][]byte{}}
	return a, fs.WalkDir(files, "assets", func(name string, _ fs.DirEntry, err error) error {
		ext := path.Ext(name)
		if err != nil || assetTypes[ext] == "" {
			return err
		}
		body, err := files.ReadFile(name)
		sum := sha256.Sum256(body)
		url := fmt.Sprintf("/%s.%x%s", strings.TrimSuffix(name, ext), sum[:6], ext)
		a.urls[strings.TrimPrefix(name, "assets/")] = url
		a.bodies[url] = body
		return err
	})
}

func (a assets) url(name string) (string, error) {
	if url, ok := a.urls[name]; ok {
		return url, nil
	}
	return "", fmt.Errorf("no asset %q", name)
}

func (a assets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := a.bodies[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	writeBody(w, r, http.StatusOK, assetTypes[path.Ext(r.URL.Path)], body)
}
