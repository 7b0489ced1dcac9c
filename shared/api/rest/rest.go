// Package rest is the REST face: it turns requests under /api/v1 into calls
// of the domains, and describes itself in /api/v1/openapi.json. Each domain has
// a file with its routes and wire types; the routes only translate.
package rest

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"perch/shared/access"
	"perch/shared/api/lambdahttp"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/base/settings"
	"perch/shared/base/urlpath"
)

// Spec describes a route.
type Spec struct {
	// Pattern is a method and a path under Prefix: "GET /agents/{id}".
	Pattern string
	Need    access.Permission
	Summary string
	// Status is that of success. Zero means 200, or 204 for a reply with no body.
	Status int
	// AlsoStatus is a second status of success, which the handler may choose.
	AlsoStatus int
	// AtRoot puts the path at the root, for protocols that fix their own paths.
	AtRoot bool
}

// Route is one operation of the API.
type Route struct {
	Spec
	register func(*api)
}

// MethodAndPath returns where the route is served.
func (s Spec) MethodAndPath() (method, path string) {
	method, path, _ = strings.Cut(s.Pattern, " ")
	if s.AtRoot {
		return method, path
	}
	return method, v1.Prefix + path
}

type api struct {
	huma.API
	access *access.Service
	log    *slog.Logger
}

// openAPIPath is where the OpenAPI document is, less the ending that says in which form.
const openAPIPath = v1.Prefix + "/openapi"

// New returns the handler of routes, of /health and of the OpenAPI document.
func New(keys *access.Service, log *slog.Logger, routes []Route) *urlpath.Mux {
	useOwnErrors()
	mux := urlpath.NewMux()
	for _, r := range routes {
		method, path := r.MethodAndPath()
		mux.Handle(method+" "+path, onFirstUse(keys, log, r))
	}
	document := onFirstUse(keys, log, routes...)
	for _, ending := range []string{".json", ".yaml", "-3.0.json", "-3.0.yaml"} {
		mux.Handle("GET "+openAPIPath+ending, document)
	}
	mux.HandleFunc("GET /health", sayAlive)
	mux.HandleFunc("POST /health", sayAlive) // which receives the alert of a deployment's smoke test
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { noRoute(mux, w, r) })
	return mux
}

// onFirstUse returns the handler of some routes and of their OpenAPI document. It leaves
// huma's reflection on their types to its first request, as a process uses few of all routes.
func onFirstUse(keys *access.Service, log *slog.Logger, routes ...Route) http.Handler {
	register := sync.OnceValue(func() byPattern {
		handlers := byPattern{}
		a := &api{API: humago.New(handlers, humaConfig()), access: keys, log: log}
		for _, r := range routes {
			r.register(a)
		}
		return handlers
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { register().ServeHTTP(w, r) })
}

// byPattern is a humago.Mux for requests that another mux has routed already.
type byPattern map[string]http.HandlerFunc

func (m byPattern) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	m[pattern] = handler
}

func (m byPattern) ServeHTTP(w http.ResponseWriter, r *http.Request) { m[r.Pattern](w, r) }

func humaConfig() huma.Config {
	config := huma.DefaultConfig("Perch", settings.Version)
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = openAPIPath, "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Formats = map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat}
	config.AllowAdditionalPropertiesByDefault = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"key": {}}}
	return config
}

func sayAlive(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write([]byte("ok"))
}

// schemaName puts a domain's name before the names of its types, which other domains use too.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, domain := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
	if kind, ok := strings.CutPrefix(name, "ReportBodyOf"); ok {
		return kind + "Report"
	}
	if t.PkgPath() == "" || domain == "rest" || domain == "v1" {
		return name
	}
	domain = cmp.Or(map[string]string{"delivery": "alert", "policy": "gateway", "errorgroup": "fleetGroup"}[domain], domain) // parts of a domain
	return strings.ToUpper(domain[:1]) + domain[1:] + name
}

// principalKey carries the principal across huma, from the check to the handler.
type principalKey struct{}

// route makes a route of handle, whose input and output types are as huma has
// them. The key is checked before the body is read. The body's tags only
// describe it: the domains check values, so that every face refuses alike.
func route[In, Out any](spec Spec, handle func(context.Context, access.Principal, *In) (*Out, error)) Route {
	return Route{spec, func(a *api) {
		op := spec.operation()
		op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
			r, w := humago.Unwrap(ctx)
			principal, err := a.access.Authenticate(r.Context(), access.HeaderProof(r.Header), spec.Need)
			if err == nil {
				err = checkGivenOnce(ctx.Operation().Parameters, r.URL)
			}
			if err != nil {
				refuse(w, a.explain(r.Context(), r.Pattern, err))
				return
			}
			next(huma.WithValue(ctx, principalKey{}, principal))
		}}
		huma.Register(a, op, func(ctx context.Context, in *In) (*Out, error) {
			out, err := handle(ctx, ctx.Value(principalKey{}).(access.Principal), in)
			if err != nil {
				return nil, a.explain(ctx, spec.Pattern, err)
			}
			return out, nil
		})
		spec.documentAlsoStatus(op.Responses)
	}}
}

// checkGivenOnce refuses a query in which huma would take one of a parameter's values and drop the others.
func checkGivenOnce(parameters []*huma.Param, asked *url.URL) error {
	if asked.RawQuery == "" {
		return nil
	}
	query := asked.Query()
	for _, p := range parameters {
		repeatable := p.Explode != nil && *p.Explode
		if p.In == "query" && !repeatable && len(slices.Compact(query[p.Name])) > 1 {
			return fault.Invalid(p.Name, "%s is in the query more than once, with different values. Give it once", p.Name)
		}
	}
	return nil
}

func (s Spec) operation() huma.Operation {
	method, path := s.MethodAndPath()
	words := strings.FieldsFunc(strings.ToLower(s.Pattern), func(r rune) bool { return strings.ContainsRune(" /{}.", r) })
	return huma.Operation{
		OperationID: strings.Join(words, "-"), Method: method, Path: path, Tags: words[1:2],
		Summary: s.Summary, Description: "Needs " + s.Need.String() + ".", DefaultStatus: s.Status,
		MaxBodyBytes: lambdahttp.MaxPayloadBytes, SkipValidateBody: true, Responses: map[string]*huma.Response{},
	}
}

func (s Spec) documentAlsoStatus(responses map[string]*huma.Response) {
	if s.AlsoStatus != 0 {
		also := *responses[strconv.Itoa(cmp.Or(s.Status, http.StatusOK))]
		also.Description = http.StatusText(s.AlsoStatus)
		responses[strconv.Itoa(s.AlsoStatus)] = &also
	}
}

// noRoute tells a wrong method from a wrong path.
func noRoute(mux *urlpath.Mux, w http.ResponseWriter, r *http.Request) {
	allowed := slices.DeleteFunc([]string{"GET", "POST", "PUT", "PATCH", "DELETE"}, func(method string) bool {
		probe := *r
		probe.Method = method
		return mux.Pattern(&probe) == "/"
	})
	if len(allowed) == 0 {
		refuse(w, &v1.Error{Status: http.StatusNotFound, Message: "No such route; " + v1.Prefix + "/openapi.json lists them"})
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	refuse(w, &v1.Error{Status: http.StatusMethodNotAllowed, Message: "This route takes " + strings.Join(allowed, " or ")})
}

// HostRoute makes a route that only one host has. In holds its query parameters.
func HostRoute[In, Out any](spec Spec, handle func(context.Context, In) (Out, error)) Route {
	return route(spec, func(ctx context.Context, _ access.Principal, in *In) (*reply[Out], error) {
		return answer(handle(ctx, *in))
	})
}
