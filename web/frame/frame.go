// Package frame is what every page of the dashboard shares: sign-in, cross-site
// checks, the layout, live updates, formatting, search and assets. Each package
// beside it adds a Section. Pages only translate: rules belong to the domains.
package frame

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"perch/shared/access"
	"perch/shared/access/oidc"
	"perch/shared/base/urlpath"
	"perch/shared/store/once"
	"perch/shared/store/table"
)

// Config is what the frame needs.
type Config struct {
	Access *access.Service
	// Provider is where people sign in, or nil.
	Provider *oidc.Provider
	// Table keeps the answers to forms.
	Table table.Table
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
	// Templates holds templates/*.html, and is required with Routes. They can
	// use parts.html and Funcs, and nothing of another section.
	Templates fs.FS
	Funcs     template.FuncMap
	// ToAnswer counts what waits for the signed-in person's answer. One section
	// has it. It is called for every page and polled, so it must be cheap.
	ToAnswer func(*Request) (int, error)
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
	// Counted shows the section's ToAnswer beside the label.
	Counted bool
}

// Handler answers a signed-in person who has the route's permission. With an
// error, its reply is ignored.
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
	// AnyWorkspace lets the form through from a page of another workspace than
	// the sign-in is now in. It is for signing out and for switching.
	AnyWorkspace bool
	// signedOut, if set, answers whoever is not signed in, in place of the sign-in page.
	signedOut Handler
}

// Finder is a source of search hits, which are listed in the order of the sections.
type Finder struct {
	Label string
	Find  func(ctx context.Context, workspace, query string, limit int) ([]Hit, error)
}

// Hit is something that a Finder found.
type Hit struct {
	Title, Detail, URL string
}

// Dashboard serves every page and asset.
type Dashboard struct {
	Config
	mux       *urlpath.Mux
	origins   *http.CrossOriginProtection
	assets    assets
	templates func() *template.Template
	nav       []NavLink
	finders   []Finder
	toAnswer  func(*Request) (int, error)
	answers   *once.Store[*recording]
}

// New puts the sections in the frame.
func New(config Config, sections ...Section) (*Dashboard, error) {
	assets, err := loadAssets()
	if err != nil {
		return nil, fmt.Errorf("load assets: %w", err)
	}
	d := &Dashboard{Config: config, assets: assets, mux: urlpath.NewMux(), origins: http.NewCrossOriginProtection()}
	d.answers = once.New[*recording](config.Table, config.Now, config.Log)
	d.templates = d.parser(Section{Templates: files})
	for _, section := range sections {
		templates := d.parser(section)
		for _, route := range section.Routes {
			d.mux.Handle(route.Pattern, d.serve(templates, guard(route)))
		}
		d.nav = append(d.nav, section.Nav...)
		d.finders = append(d.finders, section.Finders...)
		if section.ToAnswer != nil {
			d.toAnswer = section.ToAnswer
			d.mux.Handle("GET "+toAnswerPath, d.serve(d.templates, guard(Route{Need: access.View, Handle: d.serveToAnswer})))
		}
	}
	slices.SortStableFunc(d.nav, func(a, b NavLink) int { return cmp.Compare(a.Order, b.Order) })

	d.mux.Handle("GET /search", d.serve(d.templates, guard(Route{Need: access.View, Handle: d.search})))
	d.mountEntrances()
	d.mux.Handle("GET /assets/", d.assets)
	d.mux.Handle("/", d.serve(d.templates, d.notFound))
	return d, nil
}

// parser parses a section's templates on first use, to keep cold starts short.
// They are embedded, so only a bug that fails every test of them can make it panic.
func (d *Dashboard) parser(section Section) func() *template.Template {
	return sync.OnceValue(func() *template.Template {
		parts := template.Must(template.New("").Funcs(d.funcs()).Funcs(section.Funcs).ParseFS(files, "parts.html"))
		return template.Must(parts.ParseFS(section.Templates, "templates/*.html"))
	})
}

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
