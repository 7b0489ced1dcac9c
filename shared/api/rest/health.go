package rest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/archive"
	"perch/shared/base/settings"
	"perch/shared/jobstatus"
	"perch/shared/sealing"
)

type healthRoutes struct {
	health  *jobstatus.Service
	archive *archive.Service
	sealing sealing.Service
}

// HealthRoutes are the routes that describe Perch itself.
func HealthRoutes(h *jobstatus.Service, a *archive.Service, s sealing.Service) []Route {
	r := healthRoutes{health: h, archive: a, sealing: s}
	return []Route{
		route(Spec{Pattern: "GET /health", Need: access.Read, Summary: "Get when each job last finished, and what awaits embedding"}, r.get),
		route(Spec{Pattern: "GET /health/model", Need: access.Read, Summary: "Try the embedding model"}, r.model),
		route(Spec{Pattern: "GET /health/mail", Need: access.Manage, Summary: "Try the mail service, sending nobody anything"}, r.mail),
		route(Spec{Pattern: "GET /server/info", Need: access.Read, Summary: "Get the version, uptime, size and embedding model"}, r.serverInfo),
	}
}

// Health is how Perch's own work is going.
type Health struct {
	Jobs              map[string]*time.Time `json:"jobs" doc:"When each job last finished; null if it never has"`
	FailingJobs       []string              `json:"failing_jobs" doc:"The jobs whose latest run failed"`
	JobErrors         map[string]string     `json:"job_errors,omitempty" doc:"Why each of those failed. Only an admin of the default workspace is told"`
	LateJobs          []string              `json:"late_jobs" doc:"The jobs that have missed three runs, and at least five minutes, or never ran"`
	UnknownRecordAt   *time.Time            `json:"unknown_record_at,omitempty" doc:"When Perch last met a record of unknown kind, and left it alone. The log names it"`
	UnreadableSecrets []string              `json:"unreadable_secrets,omitempty" doc:"The workspace's secrets that cannot be read without the key that sealed them. Put it back, or enter them again"`
	PendingChunks     int                   `json:"pending_chunks" doc:"The workspace's and the catalog's texts that lack vectors"`
	Restore           *archive.Unfinished   `json:"unfinished_restore,omitempty" doc:"While this is set the data is incomplete, no job runs, and other requests get 503"`

	Version   string    `json:"version"`
	Now       time.Time `json:"now" doc:"The time by Perch's clock"`
	PublicURL string    `json:"public_url" doc:"The base of every link that Perch gives"`
	Local     bool      `json:"local" doc:"Perch runs on one machine, not on AWS"`
}

func (r healthRoutes) get(ctx context.Context, c access.Principal, _ *nothing) (*reply[Health], error) {
	jobs, err := r.health.JobList(ctx)
	if err != nil {
		return nil, err
	}
	unknown, err := r.health.LastUnknown(ctx)
	if err != nil {
		return nil, err
	}
	h := Health{
		Jobs: map[string]*time.Time{}, FailingJobs: []string{}, JobErrors: map[string]string{}, LateJobs: []string{}, UnknownRecordAt: v1.Optional(unknown.UTC()),
		Version: settings.Version, Now: r.health.Now().UTC(), PublicURL: r.health.PublicURL, Local: r.health.Local,
	}
	for _, job := range jobs {
		h.Jobs[job.Name] = v1.Optional(job.FinishedAt.UTC())
		if job.Failing() {
			h.FailingJobs = append(h.FailingJobs, job.Name)
		}
		if job.Cause != "" && c.Can(access.Operate) {
			h.JobErrors[job.Name] = job.Cause
		}
		if job.Late(h.Now) {
			h.LateJobs = append(h.LateJobs, job.Name)
		}
	}
	h.Restore, err = r.archive.Unfinished(ctx)
	if err != nil || h.Restore != nil {
		return answer(h, err)
	}
	h.UnreadableSecrets, err = r.sealing.Unreadable(ctx, c.Workspace)
	if err != nil {
		return nil, err
	}
	h.PendingChunks, err = r.health.PendingChunks(ctx, c.Workspace)
	return answer(h, err)
}

// ModelHealth is the outcome of trying the embedding model.
type ModelHealth struct {
	Embedder string `json:"embedder" doc:"The value of PERCH_EMBEDDER"`
	jobstatus.Probe
}

func (r healthRoutes) model(ctx context.Context, c access.Principal, _ *nothing) (*reply[ModelHealth], error) {
	return answer(ModelHealth{Embedder: r.health.Embedder(ctx).Kind, Probe: r.health.ProbeModel(ctx, c)}, nil)
}

func (r healthRoutes) mail(ctx context.Context, c access.Principal, _ *nothing) (*reply[jobstatus.Probe], error) {
	return answer(r.health.ProbeMail(ctx, c), nil)
}

// ServerInfo describes the instance that answered.
type ServerInfo struct {
	Version         string `json:"version"`
	Uptime          string `json:"uptime"`
	DBSize          string `json:"db_size"`
	OllamaConnected bool   `json:"ollama_connected" doc:"Ollama is the embedder, and answers"`
	OllamaModel     string `json:"ollama_model" doc:"The embedding model, whichever embedder runs it"`
	Embedder        string `json:"embedder"`
	EmbedderReady   bool   `json:"embedder_ready"`
}

func (r healthRoutes) serverInfo(ctx context.Context, _ access.Principal, _ *nothing) (*reply[ServerInfo], error) {
	s := r.health.Server(ctx)
	e := s.Embedder
	return answer(ServerInfo{
		Version: s.Version, Uptime: uptime(s.Uptime), DBSize: size(s.Bytes),
		OllamaConnected: e.Kind == "ollama" && e.Ready, OllamaModel: e.Model, Embedder: e.Kind, EmbedderReady: e.Ready,
	}, nil)
}

// uptime and size write as MCPolly does.
func uptime(d time.Duration) string {
	days, hours, minutes, seconds := int(d.Hours())/24, int(d.Hours())%24, int(d.Minutes())%60, int(d.Seconds())%60
	if days > 0 {
		return fmt.Sprintf("%dd %dh %dm", days, hours, minutes)
	}
	return strings.TrimPrefix(fmt.Sprintf("%dh %dm %ds", hours, minutes, seconds), "0h ")
}

func size(bytes int64) string {
	switch {
	case bytes == 0:
		return "unknown"
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KB", float64(bytes)/(1<<10))
	default:
		return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
	}
}
