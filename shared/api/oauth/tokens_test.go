package oauth_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/api/rest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/web/webtest"
)

const day = 24 * time.Hour

func TestARefreshRotatesAndLeavesTheEarlierAccessTokenItsHour(t *testing.T) {
	c := newClient(t)
	first := c.connect()
	c.Clock.Add(access.AccessTokenLasts - time.Second)
	c.works(first.AccessToken)
	second := c.elsewhere().refreshed(first.RefreshToken)
	if second.RefreshToken == first.RefreshToken || second.AccessToken == first.AccessToken {
		t.Fatal("the tokens did not change")
	}
	c.works(second.AccessToken)
	c.works(first.AccessToken)
	c.Clock.Add(time.Second)
	c.dead(first.AccessToken, "expired")

	c.Clock.Add(90*day - 2*time.Second)
	third := c.refreshed(second.RefreshToken)
	c.Clock.Add(90 * day)
	c.refresh(third.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant")
}

func TestRefreshesThatRaceAllGetTheSameTokens(t *testing.T) {
	c := newClient(t)
	first, instances := c.connect(), []*client{c, c.elsewhere()}
	replies := make([]apptest.Reply, 12)
	var racers sync.WaitGroup
	for i := range replies {
		racers.Go(func() { replies[i] = instances[i%2].refresh(first.RefreshToken) })
	}
	racers.Wait()
	c.Clock.Add(access.RefreshRace - time.Second)
	want := c.refreshed(first.RefreshToken)
	for _, reply := range replies {
		if got := apptest.Decode[v1.Tokens](reply); got != want {
			t.Fatalf("one racer got %+v, and another %+v", got, want)
		}
	}
	c.works(want.AccessToken)
	c.works(c.refreshed(want.RefreshToken).AccessToken)
}

func TestAReplayedRefreshTokenEndsItsGrant(t *testing.T) {
	for name, age := range map[string]func(c *client, second v1.Tokens) v1.Tokens{
		"after the race": func(c *client, second v1.Tokens) v1.Tokens {
			c.Clock.Add(access.RefreshRace)
			return second
		},
		"after its successor was used": func(c *client, second v1.Tokens) v1.Tokens { return c.refreshed(second.RefreshToken) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t)
			first, unrelated := c.connect(), c.connect()
			newest := age(c, c.refreshed(first.RefreshToken, "Idempotency-Key", "mine"))
			c.refresh(first.RefreshToken, "Idempotency-Key", "a thief's").Expect(http.StatusBadRequest, "invalid_grant", "used before")
			c.dead(newest.AccessToken, "revoked")
			c.refresh(newest.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant")
			c.audited("a refresh token used twice", "revoked client")
			c.works(unrelated.AccessToken)
		})
	}
}

func TestALostAnswerCanBeAskedForAgainWithItsKey(t *testing.T) {
	c := newClient(t)
	first := c.connect()
	lost := c.refreshed(first.RefreshToken, "Idempotency-Key", "mine")
	c.Clock.Add(day)
	if again := c.refreshed(first.RefreshToken, "Idempotency-Key", "mine"); again != lost {
		t.Fatalf("got %+v, want %+v", again, lost)
	}
	c.works(lost.AccessToken)
}

func TestAGuessOrAnotherClientCannotEndAGrant(t *testing.T) {
	c := newClient(t)
	tokens := c.connect()
	place := tokens.AccessToken[:strings.LastIndex(tokens.AccessToken, ".")]
	for _, guess := range []string{place + ".guess", strings.Replace(place, "_at_", "_rt_", 1) + ".family.guess", strings.Replace(place, "_at_", "_rt_", 1) + "..", "nonsense"} {
		c.refresh(guess).Expect(http.StatusBadRequest, "invalid_grant")
		c.post(v1.RevokePath, url.Values{"token": {guess}}).Expect(http.StatusOK)
		c.Do(guess, "GET /me", nil).Expect(http.StatusUnauthorized)
	}
	c.refresh(tokens.AccessToken).Expect(http.StatusBadRequest, "invalid_grant")
	other := *c
	other.id = c.register("Other", callback)
	other.refresh(tokens.RefreshToken).Expect(http.StatusBadRequest, "another client")
	c.works(c.refreshed(tokens.RefreshToken).AccessToken)
}

func TestEachWayOfEndingAGrantHoldsEverywhereWithinTenSeconds(t *testing.T) {
	for name, end := range map[string]func(*client, v1.Tokens){
		"the client revokes its access token": func(c *client, tokens v1.Tokens) {
			c.post(v1.RevokePath, url.Values{"token": {tokens.AccessToken}}).Expect(http.StatusOK)
		},
		"the client revokes its refresh token": func(c *client, tokens v1.Tokens) {
			c.post(v1.RevokePath, url.Values{"token": {tokens.RefreshToken}}).Expect(http.StatusOK)
		},
		"its person revokes it": func(c *client, _ v1.Tokens) {
			page := c.browser.Open("/me").Expect("main", "Editor")
			page.Submit(page.Find(`form[action^="/me/clients/"]`).AttrOr("action", ""))
		},
		"an admin revokes it": func(c *client, _ v1.Tokens) {
			grant := apptest.Get[[]rest.OAuthGrant](c.Perch, "/grants")[0]
			c.Do(c.Admin, "DELETE /grants/"+grant.ID, nil).Expect(http.StatusNoContent)
		},
		"its person becomes a viewer": func(c *client, _ v1.Tokens) {
			c.Do(c.Admin, "PATCH /people/"+c.ada.ID, `{"role":"viewer"}`).Expect(http.StatusOK)
		},
		"its person is removed, and invited again": func(c *client, _ v1.Tokens) {
			c.Do(c.Admin, "DELETE /people/"+c.ada.ID, nil).Expect(http.StatusNoContent)
			c.Person(access.DefaultWorkspace, "ada@example.com", access.Member)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t)
			tokens, other := c.connect(), c.elsewhere()
			c.works(tokens.AccessToken)
			other.works(tokens.AccessToken)
			end(c, tokens)
			c.dead(tokens.AccessToken, "This ")
			c.refresh(tokens.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant")
			c.Clock.Add(10 * time.Second)
			other.dead(tokens.AccessToken, "This ")
			if left := apptest.Get[[]rest.OAuthGrant](c.Perch, "/grants"); len(left) > 0 {
				t.Errorf("still listed: %+v", left)
			}
		})
	}
}

func TestEndedGrantsTakeNoRoomInAPage(t *testing.T) {
	c := newClient(t)
	for range 5 {
		c.connect()
	}
	c.Do(c.Admin, "DELETE /people/"+c.ada.ID, nil).Expect(http.StatusNoContent)
	c.browser = webtest.Visitor(t, c.URL).Holding(c.Person(access.DefaultWorkspace, "bo@example.com", access.Member).SignIn)
	c.connect()
	page := c.Do(c.Admin, "GET /grants?limit=1", nil).Expect(http.StatusOK, "bo@example.com")
	if next := page.Header.Get("Link"); next != "" {
		t.Errorf("the only grant is followed by %s", next)
	}
}

func TestAMemberSeesAndRevokesOnlyTheirOwnClients(t *testing.T) {
	c := newClient(t)
	tokens, bo := c.connect(), c.Person(access.DefaultWorkspace, "bo@example.com", access.Member)
	c.Clock.Add(20 * time.Minute)
	c.works(tokens.AccessToken)
	own := apptest.Must(c.Access.Grants(t.Context(), access.DefaultWorkspace, c.ada.ID))
	if len(own) != 1 || own[0].ClientName != "Editor" || !own[0].LastUsedAt.Equal(c.Clock.Now()) {
		t.Fatalf("Ada has %+v", own)
	}
	if others := apptest.Must(c.Access.Grants(t.Context(), access.DefaultWorkspace, bo.ID)); len(others) > 0 {
		t.Errorf("Bo has %+v", others)
	}
	if c.Access.RevokeGrant(t.Context(), bo.Principal, own[0].ID) == nil {
		t.Error("Bo revoked Ada's client")
	}
}

func withProvider(o *app.Options) {
	o.Settings.OIDC.Issuer, o.Settings.OIDC.Domains = "https://provider.example", []string{"example.com"}
}

// signInAtProvider is Ada coming back from the provider.
func (c *client) signInAtProvider() {
	identity := access.Identity{Account: access.Account{Issuer: "https://provider.example", Subject: "ada"}, Email: "ada@example.com", EmailVerified: true}
	signIn := apptest.Must(c.Access.SignInWithProvider(c.T.Context(), access.Arrival{Identity: identity}))
	c.browser = webtest.Visitor(c.T, c.URL).Holding(signIn.Token)
}

// gainProvider restarts Perch with a provider, on the same data and clock.
func (c *client) gainProvider() {
	clock := c.Clock
	c.Perch = apptest.Start(c.T, c.Beside, withProvider)
	c.Clock = clock
}

func TestWithAProviderTokensLapseAfterThirtyDaysAndSaySoBefore(t *testing.T) {
	c := newClient(t)
	c.gainProvider()
	c.signInAtProvider()
	tokens := c.connect()
	for _, step := range []struct {
		wait, left time.Duration
		warned     bool
	}{
		{wait: 22 * day, left: 8 * day},
		{wait: day, left: 7 * day, warned: true},
		{wait: 7*day - time.Minute, left: time.Minute, warned: true},
	} {
		c.Clock.Add(step.wait)
		tokens = c.refreshed(tokens.RefreshToken)
		instructions := c.Connect(tokens.AccessToken, apptest.Connection{}).InitializeResult().Instructions
		if warned := strings.Contains(instructions, "2077-03-31"); tokens.LapsesIn != int(step.left.Seconds()) || warned != step.warned {
			t.Errorf("with %s left, the tokens lapse in %d s, and the instructions start %.200q", step.left, tokens.LapsesIn, instructions)
		}
	}
	c.Clock.Add(time.Minute)
	c.dead(tokens.AccessToken, "lapsed")
	c.refresh(tokens.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant", "lapsed")
	c.signInAtProvider()
	c.works(c.refreshed(tokens.RefreshToken).AccessToken)
}

func TestTokensFromBeforeTheProviderGetThirtyDaysAndEndWithTheFirstSignInThere(t *testing.T) {
	c := newClient(t)
	tokens := c.connect()
	if tokens.LapsesIn != 0 {
		t.Errorf("with no provider, tokens lapse in %d s", tokens.LapsesIn)
	}
	c.Clock.Add(60 * day)
	c.gainProvider()
	tokens = c.refreshed(tokens.RefreshToken)
	c.Clock.Add(day)
	tokens = c.refreshed(tokens.RefreshToken)
	if tokens.LapsesIn != int((29 * day).Seconds()) {
		t.Errorf("a day later they lapse in %d s", tokens.LapsesIn)
	}
	c.signInAtProvider() // nothing shows that whoever accepted the invitation was this account's holder
	c.refresh(tokens.RefreshToken).Expect(http.StatusBadRequest, "invalid_grant", "earlier sign-ins")
}
