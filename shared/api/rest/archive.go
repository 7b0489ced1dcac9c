package rest

import (
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/archive"
)

// NextPartHeader carries the cursor of a backup's next part, unless this is the last.
const NextPartHeader = "Perch-Next-Part"

type archiveRoutes struct{ archive *archive.Service }

// ArchiveRoutes are the routes of perch backup and perch restore.
func ArchiveRoutes(service *archive.Service) []Route {
	a := archiveRoutes{service}
	return []Route{
		route(Spec{Pattern: "GET /backup", Need: access.Operate, Summary: "Get a part of an archive, in gzip"}, a.backup),
		route(Spec{Pattern: "POST /restores", Need: access.Operate, Summary: "Begin a restore, or resume one", Status: http.StatusCreated}, a.begin),
		route(Spec{Pattern: "POST /restores/{id}/clear", Need: access.Operate, Summary: "Delete some of what the restore replaces; repeat until done"}, a.clear),
		route(Spec{Pattern: "POST /restores/{id}/parts", Need: access.Operate, Summary: "Store a part of the archive"}, a.store),
		route(Spec{Pattern: "POST /restores/{id}/finish", Need: access.Operate, Summary: "End a restore"}, a.finish),
	}
}

type archivePart struct {
	ContentType  string `header:"Content-Type"`
	CacheControl string `header:"Cache-Control"`
	Next         string `header:"Perch-Next-Part" doc:"The cursor of the next part, unless this is the last"`
	Body         []byte `contentType:"application/gzip"`
}

func (a archiveRoutes) backup(ctx context.Context, c access.Principal, in *struct {
	Cursor string `query:"cursor" doc:"The Perch-Next-Part of the previous part"`
}) (*archivePart, error) {
	data, next, err := a.archive.Backup(ctx, c, in.Cursor)
	return &archivePart{ContentType: "application/gzip", CacheControl: "no-store", Next: next, Body: data}, err
}

func (a archiveRoutes) begin(ctx context.Context, c access.Principal, in *request[archive.Order]) (*reply[archive.Progress], error) {
	return answer(a.archive.Begin(ctx, c, in.Body))
}

func (a archiveRoutes) clear(ctx context.Context, c access.Principal, in *ByID) (*reply[archive.Progress], error) {
	return answer(a.archive.Clear(ctx, c, in.ID))
}

func (a archiveRoutes) store(ctx context.Context, c access.Principal, in *struct {
	ByID
	Offset  int    `query:"offset" minimum:"0" doc:"How many records and documents come before this part"`
	RawBody []byte `contentType:"application/octet-stream"`
}) (*nothing, error) {
	return nil, a.archive.Restore(ctx, c, in.ID, archive.Part{Offset: in.Offset, Data: in.RawBody})
}

func (a archiveRoutes) finish(ctx context.Context, c access.Principal, in *ByID) (*nothing, error) {
	return nil, a.archive.Finish(ctx, c, in.ID)
}
