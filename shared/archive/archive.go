// Package archive moves a whole Perch to and from one file: gzipped JSON
// Lines, which docs/backup.md describes. Both ways it works in parts that each
// fit a request and can be repeated, so neither side holds the whole, and the
// file is the same from every host. Search snapshots are left out and rebuilt.
package archive

import (
	"slices"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/search/index"
	"perch/shared/store/blob"
	"perch/shared/store/table"
)

// A part is small enough for Lambda's payload, and for DynamoDB and S3 to take
// well within a request's time. One large document is a part by itself.
const (
	partBytes = 3 << 20
	partItems = 2000
	partFiles = 400
	parallel  = 8
)

// documents is the prefix of the blobs that cannot be rebuilt.
const documents = "docs/"

// Service backs up and restores.
type Service struct {
	table  table.Table
	blobs  blob.Store
	access *access.Service
	now    func() time.Time
}

// New returns the service.
func New(t table.Table, blobs blob.Store, keys *access.Service, now func() time.Time) *Service {
	return &Service{table: t, blobs: blobs, access: keys, now: now}
}

// catalogSnapshot names the index of the public catalog, which a restore leaves as it is.
const catalogSnapshot = index.Manifests + "catalog.json"

// ofThisHost reports whether an item says what one running Perch is doing, or
// what it has fetched of the public catalog, which would be untrue of another.
func ofThisHost(it table.Item) bool {
	return slices.Contains([]string{restoreKey.PK, "INDEXER", "CATALOG"}, it.PK) || strings.HasPrefix(it.PK, "JOB#") || access.IsSignIn(it)
}
