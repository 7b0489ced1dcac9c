package knowledge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/knowledge/extract"
	"perch/shared/store/table"
)

const (
	uploadSuffix = "#UPLOAD"
	// keepUpload is when an upload is forgotten, and its parts are deleted unless a document has them.
	keepUpload = 6 * time.Hour
	// receiveFor leaves the extractor job time to take an upload before that.
	receiveFor = keepUpload / 2
	// MaxWait is the longest that one request waits for the extractor job.
	MaxWait = 20 * time.Second
	// maxListed bounds the uploads that Uploads returns.
	maxListed = 200
)

// Status is how far an upload has come.
type Status string

// The statuses. The last two are final.
const (
	StatusReceiving Status = "receiving" // it takes parts, until it is finished
	StatusExists    Status = "exists"    // another document has its name, and it waits to be finished again
	StatusPending   Status = "pending"   // it waits for the extractor job
	StatusIndexed   Status = "indexed"
	StatusRefused   Status = "refused"
)

// Upload is a file on its way to being a document.
type Upload struct {
	ID string `json:"id,omitempty" doc:"Absent if the file was dealt with at once"`
	// Ref is the name that was asked for and, once the file is indexed, the one that it got.
	Ref
	Status Status `json:"status" enum:"receiving,exists,pending,indexed,refused"`
	Error  string `json:"error,omitempty" doc:"Why it was refused"`
	Indexed
	Parts     int `json:"parts,omitempty" doc:"How many parts to send, numbered from 0"`
	PartBytes int `json:"part_bytes,omitempty" doc:"The size of each part but the last"`
}

// Final reports whether nothing more will happen to the upload.
func (u Upload) Final() bool { return u.Status == StatusIndexed || u.Status == StatusRefused }

// upload is the record of an Upload. Only its sender can reach it.
type upload struct {
	Upload Upload `json:"upload"`
	File   File   `json:"file"`
	Blobs  stored `json:"blobs"`
	Sender sender `json:"sender"`
	// SentAt is when it was finished.
	SentAt time.Time `json:"sent_at,omitzero"`
	// Attempts counts the runs of the extractor job that have taken it.
	Attempts int `json:"attempts,omitempty"`
}

// sender is as much of a principal as a document and an audit entry need.
type sender struct {
	Name  string                `json:"name"`
	Via   access.CredentialKind `json:"via"`
	KeyID string                `json:"key_id"`
}

func (s sender) principal(workspace string) access.Principal {
	return access.Principal{Workspace: workspace, Name: s.Name, Via: access.Credential{Kind: s.Via, KeyID: s.KeyID}}
}

// uploadKey keeps what a person sends from the dashboard apart from what their agents send.
func uploadKey(by access.Principal, id string) table.Key {
	return table.Key{PK: by.Workspace + uploadSuffix, SK: table.Hash(by.ID, string(by.Via.Kind)) + "#" + id}
}

// newUpload returns an upload, and the item that is to hold it.
func (s *Service) newUpload(by access.Principal, f File, status Status) (upload, table.Item) {
	u := upload{
		Upload: Upload{ID: uuid.Must(uuid.NewV7()).String(), Ref: f.Ref, Status: status},
		File:   f,
		Sender: sender{Name: by.Name, Via: by.Via.Kind, KeyID: by.Via.KeyID},
	}
	return u, table.Item{Key: uploadKey(by, u.Upload.ID), Expires: s.now().Add(keepUpload)}
}

var errNoUpload = fault.NotFound("There is no such upload: it may have expired, so send the file again")

func (s *Service) loadUpload(ctx context.Context, by access.Principal, id string) (upload, table.Item, error) {
	if uuid.Validate(id) != nil {
		return upload{}, table.Item{}, errNoUpload
	}
	u, item, err := table.Load[upload](ctx, s.table, uploadKey(by, id))
	if err != nil {
		return upload{}, table.Item{}, fmt.Errorf("load upload: %w", err)
	}
	if s.hasLapsed(u, item) {
		return upload{}, table.Item{}, errNoUpload
	}
	return u, item, nil
}

// hasLapsed reports whether an upload is gone, or its sender has left it unfinished for too long.
func (s *Service) hasLapsed(u upload, item table.Item) bool {
	end := item.Expires
	if u.Upload.Status == StatusReceiving || u.Upload.Status == StatusExists {
		end = end.Add(receiveFor - keepUpload)
	}
	return !item.Exists() || !s.now().Before(end)
}

// CheckSize refuses a file that is past the limit.
func CheckSize(size int64) error {
	if size > extract.MaxFileBytes {
		return fault.TooLarge("bytes", "the file has %d bytes; the limit is %d MiB", size, extract.MaxFileBytes>>20)
	}
	return nil
}

var errEmptyFile = fault.Invalid("content", "the file is empty")

// Begin starts the upload of a file. PutPart and Finish follow.
func (s *Service) Begin(ctx context.Context, by access.Principal, f File, size int) (Upload, error) {
	f, err := f.checked()
	if err := fault.First(err, CheckSize(int64(size))); err != nil {
		return Upload{}, err
	}
	if size < 1 {
		return Upload{}, fault.Invalid("bytes", "the file is empty")
	}
	u, item := s.newUpload(by, f, StatusReceiving)
	u.Blobs = newBlobs(by.Workspace, size)
	u.Upload.Parts, u.Upload.PartBytes = u.Blobs.parts(), PartBytes
	if err := s.overwrite(ctx, table.Overwrite(item.With(u)), s.discard(by.Workspace, u.Blobs, keepUpload)); err != nil {
		return Upload{}, fmt.Errorf("begin upload: %w", err)
	}
	return u.Upload, nil
}

// PutPart stores part n of an upload. Parts may come in any order, and again.
func (s *Service) PutPart(ctx context.Context, by access.Principal, id string, n int, data []byte) error {
	u, _, err := s.loadUpload(ctx, by, id)
	if err != nil {
		return err
	}
	start, end := u.Blobs.bounds(n)
	switch {
	case u.Upload.Status != StatusReceiving:
		return fault.Conflict("This upload has been finished, and takes no more parts")
	case n < 0 || n >= u.Blobs.parts():
		return fault.Invalid("part", "part must be from 0 to %d", u.Blobs.parts()-1)
	case len(data) != end-start:
		return fault.Invalid("part", "part %d must have %d bytes, and has %d", n, end-start, len(data))
	}
	if err := s.blobs.Put(ctx, u.Blobs.partKey(n), bytes.NewReader(data)); err != nil {
		return fmt.Errorf("store part %d of an upload: %w", n, err)
	}
	return nil
}

// Finish makes a document of an upload: at once if it is short text, and else
// through the extractor job. answer, unless empty, replaces its IfExists. Calling
// it again changes nothing, but wakes the job once more. A refusal of the file
// itself is no error here: it is the upload's outcome.
func (s *Service) Finish(ctx context.Context, by access.Principal, id string, answer IfExists) (outcome Upload, err error) {
	err = table.Retry(ctx, func() error {
		u, item, err := s.loadUpload(ctx, by, id)
		outcome = u.Upload
		if err != nil || u.Upload.Final() || s.isTaken(u, item) {
			return err
		}
		if u.Upload.Status != StatusPending {
			u.File.IfExists, u.SentAt = cmp.Or(answer, u.File.IfExists), s.now()
			if _, err := u.File.checked(); err != nil {
				return err
			}
			u, err = s.submit(ctx, by, u)
			if err != nil {
				return err
			}
		}
		if u.Upload.Status == StatusPending {
			item.Due = table.Due{Queue: ExtractQueue, At: u.SentAt, Wake: true}
		}
		outcome = u.Upload
		return s.table.Write(ctx, table.Put(item.With(u)))
	})
	return outcome, err
}

// submit indexes an upload that has all its parts, unless it has to wait for the job.
func (s *Service) submit(ctx context.Context, by access.Principal, u upload) (upload, error) {
	start := make([]byte, min(u.Blobs.Bytes, sniffBytes))
	err := u.Blobs.eachPart(func(n int) error {
		into := start
		if n > 0 {
			into = make([]byte, 1)
		}
		err := s.readPart(ctx, u.Blobs, n, into)
		if errors.Is(err, errLost) {
			return fault.Conflict("Part %d of this upload has not arrived: send it, and finish again", n)
		}
		return err
	})
	if err != nil {
		return upload{}, err
	}
	u.File.FileName, u.Upload.Status = withPDFEnding(u.File.FileName, start), StatusPending
	if isShortText(u.File.FileName, u.Blobs.Bytes) {
		u.Upload, err = s.process(ctx, by, u, extractInRequest, embedInRequest)
	}
	return u, err
}

// process makes a document of an upload's parts, and returns its outcome.
func (s *Service) process(ctx context.Context, by access.Principal, u upload, extractFor, embedFor time.Duration) (Upload, error) {
	data, err := s.loadUnchecked(ctx, u.Blobs)
	if errors.Is(err, errLost) {
		err = errExpired
	}
	var outcome Upload
	if err == nil {
		outcome, err = s.writeFile(ctx, by, draft{File: u.File, data: data, uploaded: u.Blobs, sentAt: u.SentAt, extractFor: extractFor, embedFor: embedFor})
	}
	refusal, refused := RefusalOf(u.File.Ref, err)
	switch {
	case errors.Is(err, errExists):
		outcome = Upload{Ref: u.File.Ref, Status: StatusExists}
	case refused:
		outcome = Upload{Ref: u.File.Ref, Status: StatusRefused, Error: refusal.Why.Message}
	case err != nil:
		return Upload{}, err
	}
	outcome.ID = u.Upload.ID
	return outcome, nil
}

// Uploads lists what a principal has sent lately and not dismissed, the newest first.
func (s *Service) Uploads(ctx context.Context, by access.Principal) ([]Upload, error) {
	key := uploadKey(by, "")
	items, err := table.Collect(table.All(ctx, s.table, table.Query{PK: key.PK, Prefix: key.SK, Reverse: true}), maxListed)
	if err != nil {
		return nil, fmt.Errorf("list uploads: %w", err)
	}
	var uploads []Upload
	for _, item := range items {
		u, err := table.Decode[upload](item)
		if err != nil {
			return nil, err
		}
		if !s.hasLapsed(u, item) {
			uploads = append(uploads, u.Upload)
		}
	}
	return uploads, nil
}

// Await returns an upload once it is no longer pending, or as it is after a wait of at most MaxWait.
func (s *Service) Await(ctx context.Context, by access.Principal, id string, wait time.Duration) (Upload, error) {
	timeUp := time.After(min(wait, MaxWait))
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		u, _, err := s.loadUpload(ctx, by, id)
		if err != nil || u.Upload.Status != StatusPending {
			return u.Upload, err
		}
		select {
		case <-ctx.Done():
			return Upload{}, ctx.Err()
		case <-timeUp:
			return u.Upload, nil
		case <-time.After(pause):
		}
	}
}

// Dismiss forgets an upload that is not pending. Its parts are deleted in their time.
func (s *Service) Dismiss(ctx context.Context, by access.Principal, id string) error {
	return table.Retry(ctx, func() error {
		u, item, err := s.loadUpload(ctx, by, id)
		if err != nil {
			return err
		}
		if u.Upload.Status == StatusPending {
			return fault.Conflict("This file is being read. Delete its document when that is done")
		}
		return s.table.Write(ctx, table.Delete(item))
	})
}

// RecordRefusal lists a file among a principal's uploads, with the refusal that it met before it was one.
func (s *Service) RecordRefusal(ctx context.Context, by access.Principal, refusal Refusal) (Upload, error) {
	ref := Ref{Type: text.Chars(refusal.Type, MaxNameChars), Name: text.Chars(refusal.Name, MaxNameChars)}
	u, item := s.newUpload(by, File{Ref: ref}, StatusRefused)
	u.Upload.Error = refusal.Why.Message
	return u.Upload, s.overwrite(ctx, table.Overwrite(item.With(u)))
}
