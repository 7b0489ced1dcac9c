package knowledge

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"perch/shared/base/fault"
)

// Whole asks Download for a file that must have only one part.
const Whole = -1

// Download is a part of a document's original.
type Download struct {
	FileName string
	Data     []byte
	// Parts and SHA256 are of the whole.
	Parts  int
	SHA256 string
}

func (r record) downloadName() string { return cmp.Or(r.FileName, path.Base(r.Name)) }

// Download returns part n of a document's original, counting from 0. Unless sha256
// is empty the original must still have it, so that no download mixes two versions.
func (s *Service) Download(ctx context.Context, workspace string, ref Ref, n int, sha256 string) (Download, error) {
	r, err := s.find(ctx, workspace, ref)
	switch {
	case err != nil:
		return Download{}, err
	case sha256 != "" && sha256 != r.SHA256:
		return Download{}, fault.Conflict("The document has been replaced since this download began: start it again")
	case n == Whole && r.parts() > 1:
		return Download{}, fault.Invalid("part", "The file has %d bytes, which one reply cannot hold: ask for each part from 0 to %d, and join them", r.Bytes, r.parts()-1)
	case n < Whole || n >= r.parts():
		return Download{}, fault.Invalid("part", "part must be from 0 to %d", r.parts()-1)
	}
	download := Download{FileName: r.downloadName(), Parts: r.parts(), SHA256: r.SHA256}
	if r.parts() == 1 {
		download.Data, err = s.load(ctx, r.stored)
	} else {
		start, end := r.bounds(n)
		download.Data = make([]byte, end-start)
		err = s.readPart(ctx, r.stored, n, download.Data)
	}
	if err != nil {
		return Download{}, fmt.Errorf("download document %q: %w", r.Name, err)
	}
	return download, nil
}
