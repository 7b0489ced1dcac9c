package coding

import "testing"

// No line of a transcript, and no status, panics a client or passes for a person's prompt.
func FuzzReadLine(f *testing.F) {
	for _, seed := range []string{
		`{"type":"user","message":{"content":[{"text":"[Request interrupted by user]"}]}}`, `{"isApiErrorMessage":true,"timestamp":1}`,
		`{"payload":{"type":"task_complete","error":{"codex_error_info":{"a":{}},"message":"{"}}}`, `{"payload":{"type":"token_count","info":null}}`,
		`{"payload":{"type":"item_completed","item":{"status":"failed","duration":{"secs":1e308}}}}`, `{"status":"idle"}`, "null", "",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		for _, c := range clients {
			for _, e := range append(c.ReadLine(line, &Memo{}), c.ReadStatus(line)) {
				if e.Typed || e.Kind == Prompt {
					t.Fatalf("%s read a prompt", c.name)
				}
			}
		}
	})
}
