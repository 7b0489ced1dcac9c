package catalog

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"perch/shared/store/blob"
)

// partPrefix holds the copies of the sources: gzipped JSON, a Change on each line.
// Like the index they can be had again, so a backup leaves them out.
const partPrefix = "catalog/"

var errListingLost = errors.New("the copy of a source is missing or damaged")

func (s *Service) writePart(ctx context.Context, source string, changes []Change) (key string, err error) {
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // fails only for a bad level
	lines := json.NewEncoder(zip)
	for _, c := range changes {
		if err := lines.Encode(c); err != nil {
			return "", fmt.Errorf("encode %s: %w", c.Name, err)
		}
	}
	key = partPrefix + source + "/" + rand.Text()
	if err := errors.Join(zip.Close(), s.config.Blobs.Put(ctx, key, bytes.NewReader(packed.Bytes()))); err != nil {
		return "", fmt.Errorf("store rows of %s: %w", source, err)
	}
	return key, nil
}

// readListing returns errListingLost if a part cannot be used.
func (s *Service) readListing(ctx context.Context, parts []string) (listing, error) {
	l := listing{}
	for _, key := range parts {
		packed, err := blob.Read(ctx, s.config.Blobs, key)
		if err != nil && !errors.Is(err, blob.ErrNotFound) {
			return nil, fmt.Errorf("read %s: %w", key, err)
		}
		if err := l.replay(packed); err != nil {
			return nil, fmt.Errorf("%w: %s: %w", errListingLost, key, err)
		}
	}
	return l, nil
}

func (l listing) replay(packed []byte) error {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	for lines := json.NewDecoder(zip); ; {
		var c Change
		if err := lines.Decode(&c); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l.apply(c)
	}
}

// sweep deletes the parts that no listing or pass names any more.
func (t *turn) sweep(ctx context.Context) error {
	var named []string
	for _, held := range t.Sources {
		named = append(named, held.Parts...)
		if held.Pass != nil {
			named = append(named, held.Pass.Parts...)
		}
	}
	for info, err := range t.config.Blobs.List(ctx, partPrefix, "") {
		if err == nil && !slices.Contains(named, info.Key) {
			err = t.config.Blobs.Delete(ctx, info.Key)
		}
		if err != nil {
			return fmt.Errorf("delete old copies of sources: %w", err)
		}
	}
	return nil
}
