package restapi

import (
	"context"
	"io"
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
		rawRoute(Spec{Pattern: "GET /backup", Need: access.Operate, Summary: "Get the part of an archive at ?cursor=; the header " + NextPartHeader + " has the next"}, a.backup),
		route(Spec{Pattern: "POST /restores", Need: access.Operate, Summary: "Begin a restore", Status: http.StatusCreated}, a.begin),
		route(Spec{Pattern: "POST /restores/{id}/clear", Need: access.Operate, Summary: "Delete some of what the restore replaces; repeat until done"}, a.clear),
		rawRoute(Spec{Pattern: "POST /restores/{id}/parts", Need: access.Operate, Summary: "Store a part of the archive"}, a.store),
		route(Spec{Pattern: "POST /restores/{id}/finish", Need: access.Operate, Summary: "End a restore"}, a.finish),
	}
}

func (a archiveRoutes) backup(w http.ResponseWriter, r *http.Request, c access.Caller) error {
	data, next, err := a.archive.Backup(r.Context(), c, r.URL.Query().Get("cursor"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Cache-Control", "no-store")
	if next != "" {
		w.Header().Set(NextPartHeader, next)
	}
	_, _ = w.Write(data) // the writer is a buffer
	return nil
}

// RestoreOrder is the body that begins a restore.
type RestoreOrder struct {
	archive.Header
	Overwrite bool `json:"overwrite,omitempty" doc:"Replace what this Perch holds"`
}

// Restore is a restore that is under way.
type Restore struct {
	ID      string `json:"id"`
	Cleared bool   `json:"cleared"`
}

func (a archiveRoutes) begin(ctx context.Context, c access.Caller, in *request[RestoreOrder]) (*reply[Restore], error) {
	id, err := a.archive.Begin(ctx, c, in.Body.Header, in.Body.Overwrite)
	return answer(Restore{ID: id}, err)
}

func (a archiveRoutes) clear(ctx context.Context, _ access.Caller, in *ByID) (*reply[Restore], error) {
	done, err := a.archive.Clear(ctx, in.ID)
	return answer(Restore{in.ID, done}, err)
}

func (a archiveRoutes) store(w http.ResponseWriter, r *http.Request, _ access.Caller) error {
	data, err := io.ReadAll(r.Body) // which lambdahttp has bounded
	if err == nil {
		err = a.archive.Restore(r.Context(), r.PathValue("id"), data)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (a archiveRoutes) finish(ctx context.Context, c access.Caller, in *ByID) (*nothing, error) {
	return nil, a.archive.Finish(ctx, c, in.ID)
}
