// Package web is the dashboard: pages rendered on the server from embedded
// templates, and refreshed in place by htmx. It owns the frame (sign-in,
// cross-site checks, layout, search) and each domain adds a Section to it.
// Pages only translate: what they show and do belongs to the domains.
package web

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"perch/shared/access"
)

// Config is what the frame needs.
type Config struct {
	Access *access.Service
	// PublicURL is the base of the snippets that pages offer. Without it they
	// use the address at which the browser reached Perch.
	PublicURL string
	// Notice, unless empty, is shown above every page.
	Notice string
	Now    func() time.Time
	Log    *slog.Logger
}

// Section is one domain's part of the dashboard.
type Section struct {
	Nav     []NavLink
	Routes  []Route
	Finders []Finder
}

// NavLink is an entry of the navigation. It is marked as current on the pages
// at and below its path.
type NavLink struct {
	Label, Path string
	// Icon is an id in assets/icons.svg.
	Icon string
	// Order places the entry: Overview is 10 and Settings is 90.
	Order int
	// Need hides the entry from those who lack it. Zero hides it from nobody.
	Need access.Permission
}

// Handler answers a request of a signed-in person who has the route's permission.
type Handler func(r *Request) (Reply, error)

// Route is one address.
type Route struct {
	// Pattern is as in http.ServeMux, with a method. Any method but GET has
	// to pass the cross-site checks.
	Pattern string
	Need    access.Permission
	Handle  Handler
	// Back shows the page that holds the route's form. When Handle returns a
	// fault, that page is shown again with the message and with what was typed.
	Back Handler
}

// Finder is a source of the search palette.
type Finder struct {
	Label string
	// Order places its hits: Agents is 10 and Errors is 20.
	Order int
	Find  func(ctx context.Context, workspace, query string, limit int) ([]Hit, error)
}

// Hit is something that a Finder found.
type Hit struct {
	Title, Detail, URL string
}

// Dashboard serves every page and asset.
type Dashboard struct {
	Config
	mux       *http.ServeMux
	origins   *http.CrossOriginProtection
	assets    assets
	templates *template.Template
	nav       []NavLink
	finders   []Finder
	routes    []Route
}

// New puts the sections in the frame.
func New(config Config, sections ...Section) (*Dashboard, error) {
	d := &Dashboard{Config: config, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	var err error
	if d.assets, err = loadAssets(); err != nil {
		return nil, fmt.Errorf("load assets: %w", err)
	}
	if d.templates, err = template.New("").Funcs(d.funcs()).ParseFS(files, "templates/*.html"); err != nil {
		return nil, fmt.Errorf("parse templates: %w", err)
	}
	d.routes = []Route{
		{Pattern: "GET /search", Need: access.View, Handle: d.search},
		{Pattern: "POST /logout", Need: access.View, Handle: d.signOut},
	}
	for _, section := range sections {
		d.nav = append(d.nav, section.Nav...)
		d.finders = append(d.finders, section.Finders...)
		d.routes = append(d.routes, section.Routes...)
	}
	slices.SortStableFunc(d.nav, func(a, b NavLink) int { return cmp.Compare(a.Order, b.Order) })
	slices.SortStableFunc(d.finders, func(a, b Finder) int { return cmp.Compare(a.Order, b.Order) })

	for _, route := range d.routes {
		d.mux.Handle(route.Pattern, d.serve(d.guard(route)))
	}
	d.mux.Handle("GET /login", d.serve(signInPage))
	d.mux.Handle("POST /login", d.serve(withBack(d.signIn, signInPage)))
	d.mux.Handle("GET /assets/", d.assets)
	d.mux.Handle("/", d.serve(d.notFound))
	return d, nil
}

// Routes lists the addresses that need a sign-in.
func (d *Dashboard) Routes() []Route { return d.routes }

func (d *Dashboard) navFor(r *Request) []NavLink {
	return slices.DeleteFunc(slices.Clone(d.nav), func(link NavLink) bool { return link.Need != 0 && !r.Can(link.Need) })
}

const contentPolicy = "default-src 'self'; img-src 'self' data:; media-src 'self' data:; object-src 'none'; " +
	"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	d.mux.ServeHTTP(w, r)
}
