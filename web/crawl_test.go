package web_test

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"perch/shared/access"
	"perch/shared/app/apptest"
	"perch/web/frame"
	"perch/web/webtest"
)

// unlinked are the addresses that a form, a script or a bookmark leads to.
var unlinked = []string{"/search?q=refund", "/knowledge/search?q=refund", "/catalog?q=refund", "/setup/arrival", "/device", "/embeddings", "/embeddings/search?q=refund", "/usage.csv"}

// crawl follows every link from the overview, and returns the pages by address.
func crawl(t testing.TB, person *webtest.Person) map[string]webtest.Page {
	t.Helper()
	pages := map[string]webtest.Page{}
	for queue := append([]string{"/"}, unlinked...); len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; seen {
			continue
		}
		page := person.Open(queue[0])
		if pages[queue[0]] = page; page.Status != http.StatusOK {
			t.Errorf("a link leads to %s, which answers %d: %s", queue[0], page.Status, page.Says("main"))
		}
		for _, link := range page.Find("a[href]").EachIter() {
			to := apptest.Must(page.URL.Parse(link.AttrOr("href", "")))
			// The usage page's ranges and filters combine into hundreds of addresses, so each is followed alone.
			if to.Path != "/usage" || page.URL.Path != "/usage" || page.URL.RawQuery == "" {
				queue = append(queue, to.RequestURI())
			}
		}
	}
	return pages
}

// crawlAll is the pages of an admin key, and those that only a person has.
func (s *site) crawlAll() map[string]webtest.Page {
	pages := crawl(s.T, s.admin)
	pages["/me"] = webtest.As(s.T, s.dashboard, s.person.SignIn).Open("/me")
	// A client, and no link, leads to these.
	client := apptest.Must(s.Authorize.Register(s.T.Context(), "Editor"+s.suffix, []string{"https://editor.example/callback"}))
	userCode, _, err := s.Authorize.StartDevice(s.T.Context(), client.ID, "")
	s.check(err)
	for _, address := range []string{
		"/authorize?response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("c", 43) + "&client_id=" + client.ID,
		"/device?user_code=" + userCode,
	} {
		pages[address] = s.admin.Open(address).Expect("main button", "Allow")
	}
	return pages
}

func (s *site) routes() (routes []frame.Route) {
	for _, section := range s.Pages {
		routes = append(routes, section.Routes...)
	}
	return routes
}

// routeOf returns a function that says which route answers a request.
func (s *site) routeOf() func(method, address string) string {
	mux := http.NewServeMux()
	for _, route := range s.routes() {
		mux.Handle(route.Pattern, http.NotFoundHandler())
	}
	return func(method, address string) string {
		_, pattern := mux.Handler(&http.Request{Method: method, URL: apptest.Must(url.Parse(address))})
		return pattern
	}
}

var wildcard = regexp.MustCompile(`\{\w+\}`)

func TestEveryPage(t *testing.T) {
	s := newSite(t)
	s.fill(webtest.Markup)
	pages := s.crawlAll()

	// webtest fails any page on which the markup became an element.
	t.Run("is reached by a link and keeps markup as text", func(t *testing.T) {
		reached, routeOf := map[string]bool{"GET /connect/callback": true}, s.routeOf() // to which fill was redirected
		for address := range pages {
			reached[routeOf(http.MethodGet, address)] = true
			s.admin.Open(address, "HX-Request", "true", "HX-Target", "main")
		}
		for _, route := range s.routes() {
			if strings.HasPrefix(route.Pattern, "GET ") && !reached[route.Pattern] {
				t.Errorf("no link leads to %s", route.Pattern)
			}
		}
		for _, address := range []string{
			"/", "/inbox", "/inbox?list=closed", "/activity", "/errors", "/charts", "/usage", "/alerts", "/alerts/history", "/knowledge", "/knowledge/search?q=refund",
			"/servers/tickets", "/gateway/policy", "/gateway/instructions", "/catalog", "/settings/keys", "/settings/people", "/me", "/settings/audit", "/search?q=refund",
		} {
			pages[address].Expect("main", webtest.Markup)
		}
	})

	t.Run("keeps markup in its address as text", func(t *testing.T) {
		for _, path := range []string{"/", "/errors", "/charts", "/usage", "/alerts/new", "/alerts/history", "/knowledge", "/knowledge/search", "/knowledge/document", "/catalog", "/search", "/servers/tickets/console", "/login"} {
			for _, name := range []string{"q", "health", "list", "span", "agent", "agent_id", "cursor", "condition", "channel_type", "source_type", "chunk", "tool", "next", "person", "from"} {
				address := path + "?" + url.Values{name: {webtest.Markup}}.Encode()
				s.admin.Open(address)
				s.admin.Open(address, "HX-Request", "true")
			}
		}
	})

	t.Run("shows a viewer no control", func(t *testing.T) {
		for address, page := range crawl(t, s.signIn(s.Viewer)) {
			if controls := page.Each("main form[method=post] button"); len(controls) > 0 {
				t.Errorf("%s offers a viewer %q", address, controls)
			}
		}
	})

	t.Run("shows another workspace nothing", func(t *testing.T) {
		other := s.signIn(s.Workspace("other"))
		for _, address := range slices.Sorted(maps.Keys(pages)) {
			// The catalog and OAuth clients are everyone's, and a page may repeat its own address.
			if strings.HasPrefix(address, "/catalog") || strings.HasPrefix(address, "/authorize") || strings.HasPrefix(address, "/device") || strings.Contains(address, "x-injected") {
				continue
			}
			if says := other.Open(address).Says("main"); strings.Contains(says, "x-injected") {
				t.Errorf("%s shows another workspace: %s", address, says)
			}
		}
	})
}

func TestEveryRouteChecksWhoAsks(t *testing.T) {
	s := newSite(t)
	viewer, stranger := s.signIn(s.Viewer), webtest.Stranger(t, s.dashboard)
	token := func(p *webtest.Person) url.Values {
		return url.Values{"xsrf": {p.Open("/search").Value("[name=xsrf]")}}
	}
	adminToken, viewerToken := token(s.admin), token(viewer)

	person := webtest.As(t, s.dashboard, s.Person(workspace, "ada@example.com", access.Admin).SignIn)

	for _, route := range s.routes() {
		admin, adminToken := s.admin, adminToken
		if route.Need == access.Self {
			admin, adminToken = person, token(person)
		}
		method, path, _ := strings.Cut(strings.TrimSuffix(wildcard.ReplaceAllString(route.Pattern, "x"), "{$}"), " ")
		refused := func(who string, page webtest.Page) {
			if page.Status != http.StatusForbidden {
				t.Errorf("%s answers %s with %d", route.Pattern, who, page.Status)
			}
		}
		stranger.Send(method, path, adminToken).Expect("h1", "Sign in")
		if method != http.MethodGet || route.Need != access.View {
			refused("a viewer", viewer.Send(method, path, viewerToken))
		}
		if method != http.MethodGet {
			refused("a form with no token", admin.Send(method, path, nil))
			refused("a form with another's token", admin.Send(method, path, viewerToken))
			refused("a form from another site", admin.Send(method, path, adminToken, "Sec-Fetch-Site", "cross-site"))
		}
		// webtest fails the test if what does not exist, or an empty form, is a 500.
		if page := admin.Send(method, path, adminToken); page.Status == http.StatusForbidden {
			t.Errorf("%s refuses an admin: %s", route.Pattern, page.Says("main"))
		}
	}
}

func TestMCPollyBookmarksStillWork(t *testing.T) {
	s := newSite(t)
	id := s.report("builder", "1", webtest.Failure("Disk is full", ""))
	s.RunJobs()
	for address, heading := range map[string]string{
		"/": "Overview", "/agents/" + id: "builder", "/errors?offset=0&limit=50": "Errors", "/alerts": "Alerts", "/knowledge": "Knowledge",
		"/embeddings": "Knowledge", "/knowledge/search?q=disk&source_type=": "Search documents", "/embeddings/search?q=disk": "Search documents",
		"/settings": "Settings", "/search?q=disk": "Search", "/setup": "Connect an agent", "/login": "Sign in",
	} {
		s.admin.Open(address).Expect("h1", heading)
	}
}

func TestSearchFindsAgentsErrorsAndDocuments(t *testing.T) {
	s := newSite(t)
	s.fill("")
	hits := s.admin.Open("/search?q="+url.QueryEscape("refund"), "HX-Request", "true")
	hits.ExpectEach("h2", "Agents", "Errors", "Documents")
	hits.Follow(`a[href^="/agents"]`).Expect("h1", "refund-bot")
	hits.Follow(`a[href^="/errors"]:contains("query")`).Expect("h1", "The refund query timed out")
	hits.Follow(`a[href^="/knowledge"]`).Expect("h1", "refunds.md")
}
