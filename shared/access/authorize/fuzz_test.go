package authorize

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzACodeGoesOnlyWhereItsClientRegistered(f *testing.F) {
	for _, seed := range []string{"https://client.example/cb", "http://127.0.0.1:8080/cb", "http://127.0.0.1:1@evil.example/cb", "http://[::1]:9/cb?a=b"} {
		f.Add(seed)
	}
	client := Client{RedirectURIs: []string{"https://client.example/cb", "http://127.0.0.1/cb", "http://[::1]:1/cb?a=b"}}
	f.Fuzz(func(t *testing.T, asked string) {
		redirect, err := client.redirectFor(asked)
		if err != nil {
			return
		}
		request := Request{redirect: redirect}
		sent, err := url.Parse(request.answer(url.Values{}))
		if err != nil || sent.Path != "/cb" || (sent.Host != "client.example" && sent.Hostname() != "127.0.0.1" && sent.Hostname() != "::1") {
			t.Errorf("%q leads to %v, %v", asked, sent, err)
		}
	})
}

func FuzzADocumentIsRefusedOrDescribesItsOwnAddress(f *testing.F) {
	const id = "https://client.example/metadata"
	f.Add(`{"client_id":"` + id + `","client_name":"Editor","redirect_uris":["https://client.example/cb"]}`)
	f.Fuzz(func(t *testing.T, body string) {
		client, err := parseDocument(id, []byte(body))
		if err == nil && (client.ID != id || len(client.RedirectURIs) == 0 || strings.Contains(client.Label(), "\n")) {
			t.Errorf("%q gave %+v", body, client)
		}
	})
}
