// Package archive moves a whole Perch to and from one file: gzipped JSON
// Lines, which docs/backup.md describes. Both ways it works in parts that each
// fit a request and can be repeated, so neither side holds the whole, and the
// file is the same from every host. Search snapshots are left out and rebuilt.
package archive

import (
	"context"
	"slices"
	"time"

	"perch/shared/access"
	"perch/shared/store/blob"
	"perch/shared/store/kind"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
	"perch/shared/store/vault"
)

// A part is small enough for Lambda's payload, and for DynamoDB and S3 to take
// well within a request's time. One large document is a part by itself.
const (
	partBytes = 3 << 20
	partItems = 2000
	partFiles = 400
	parallel  = 8
)

// RecordKinds is what this package stores.
var RecordKinds = kind.Declare("archive", kind.List{
	{Name: "restore progress", PK: restoreKey.PK, SK: restoreKey.SK, Backup: kind.HostOnly, Retention: kind.Temporary},
})

// Service backs up and restores.
type Service struct {
	// table and blobs are the stores themselves, which a restore writes while
	// snapshots keeps everyone else out.
	table     table.Table
	blobs     blob.Store
	snapshots *snapshot.Store
	vault     *vault.Vault
	people    *access.Service
	kinds     kind.List
	now       func() time.Time
}

// New returns the service. The table must be unguarded, to take records of unknown kinds.
func New(t table.Table, blobs blob.Store, snapshots *snapshot.Store, secrets *vault.Vault, people *access.Service, kinds kind.List, now func() time.Time) *Service {
	return &Service{table: t, blobs: blobs, snapshots: snapshots, vault: secrets, people: people, kinds: kinds, now: now}
}

// listBlobs returns the blobs of the kinds that have a Backup: of each kind,
// the first past a key, up to a positive limit.
func (s *Service) listBlobs(ctx context.Context, backup kind.Backup, after string, limit int) (all []blob.Info, err error) {
	for _, k := range s.kinds {
		if k.Blob == "" || k.Backup != backup {
			continue
		}
		found, err := table.Collect(s.blobs.List(ctx, k.Blob, after), limit)
		if err != nil {
			return nil, err
		}
		// Another kind may have a part of the prefix.
		all = append(all, slices.DeleteFunc(found, func(info blob.Info) bool { return s.kinds.OfBlob(info.Key).Blob != k.Blob })...)
	}
	return all, nil
}
