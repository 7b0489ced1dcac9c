// Package oauth is the OAuth face: the two metadata documents, the challenge on
// a 401, and the endpoints for registration, device codes, tokens and
// revocation. The pages where a person consents are in web/oauthpages.
package oauth

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/access/authorize"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/account"
	"perch/shared/gateway/oauthclient"
)

// A request that stores something has a limit for all senders together.
var (
	registerRate = access.Rate{Name: "register", Window: 10 * time.Minute, PerSender: 60, Total: 300}
	deviceRate   = access.Rate{Name: "device", Window: 10 * time.Minute, PerSender: 60, Total: 300}
	tokenRate    = access.Rate{Name: "token", Window: time.Minute, PerSender: 600}
)

// Owns reports whether a path is this face's.
func Owns(path string) bool {
	return strings.HasPrefix(path, "/oauth/") || strings.HasPrefix(path, "/.well-known/")
}

// Server serves the paths that Owns names.
type Server struct {
	access    *access.Service
	authorize *authorize.Service
	log       *slog.Logger
	mux       *http.ServeMux
}

// New returns the server. asClient is the document that describes Perch to other authorization servers.
func New(keys *access.Service, clients *authorize.Service, asClient oauthclient.Metadata, log *slog.Logger) *Server {
	s := &Server{access: keys, authorize: clients, log: log, mux: http.NewServeMux()}
	s.mux.HandleFunc("GET "+v1.ServerMetadataPath, s.serverMetadata)
	s.mux.HandleFunc("GET "+v1.ResourceMetadataPath, s.resourceMetadata)
	s.mux.HandleFunc("GET "+v1.ResourceMetadataPath+"/mcp", s.resourceMetadata)
	s.mux.HandleFunc("GET "+v1.ResourceMetadataPath+"/mcp/{$}", s.resourceMetadata)
	s.mux.HandleFunc("GET "+account.DocumentPath, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, asClient) })
	s.post(v1.RegisterPath, registerRate, http.StatusCreated, s.register)
	s.post(v1.DeviceCodePath, deviceRate, http.StatusOK, s.withForm(s.startDevice))
	s.post(v1.TokenPath, tokenRate, http.StatusOK, s.withForm(s.token))
	s.post(v1.RevokePath, tokenRate, http.StatusOK, s.withForm(s.revoke))
	s.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusNotFound, v1.OAuthError{Code: "not_found", Description: "Perch's OAuth endpoints are listed at " + v1.ServerMetadataPath})
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// handler returns the body of a successful reply.
type handler func(*http.Request) (any, error)

// post adds an endpoint that needs no credential, within the limits on those.
func (s *Server) post(path string, rate access.Rate, status int, handle handler) {
	s.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			writeJSON(w, http.StatusMethodNotAllowed, v1.OAuthError{Code: authorize.InvalidRequest, Description: "This endpoint takes only POST."})
			return
		}
		var reply any
		err := s.access.LimitOpen(w, r, rate)
		if err == nil {
			reply, err = handle(r)
		}
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		writeJSON(w, status, reply)
	})
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if refusal, ok := errors.AsType[*authorize.Error](err); ok {
		status := http.StatusBadRequest
		if refusal.Code == authorize.InvalidClient { // at which a client registers again
			status = http.StatusUnauthorized
			w.Header().Set("WWW-Authenticate", `Basic realm="OAuth clients"`)
		}
		writeJSON(w, status, v1.OAuthError{Code: refusal.Code, Description: refusal.Description})
		return
	}
	f, ok := fault.As(err)
	switch {
	case !ok:
		s.log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "err", err)
		writeJSON(w, http.StatusInternalServerError, v1.OAuthError{Code: "server_error", Description: "Perch failed to do this; its log says why."})
	case f.Kind == fault.KindTooMany || f.Kind == fault.KindUnavailable:
		writeJSON(w, f.Kind.Status(), v1.OAuthError{Code: "temporarily_unavailable", Description: f.Message})
	default:
		writeJSON(w, f.Kind.Status(), v1.OAuthError{Code: authorize.InvalidRequest, Description: f.Message})
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(text.MustJSON(body)) // the writer is a buffer
}
