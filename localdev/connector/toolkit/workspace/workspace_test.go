package workspace

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"perch/localdev/config"
	"perch/localdev/gitignore"
	"perch/shared/base/charset"
	"perch/shared/base/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tree makes files from pairs of path and content. Content "-> x" makes a link to x.
func tree(t testing.TB, pairs ...string) string {
	t.Helper()
	top := must(filepath.EvalSymlinks(t.TempDir()))
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(top, pair[0])
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(pair[1], "-> "); isLink {
			err = fault.First(err, os.Symlink(strings.Replace(target, "TOP", top, 1), path))
		} else {
			err = fault.First(err, os.WriteFile(path, []byte(pair[1]), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func snapshot(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if files[path] = entry.Type().String(); entry.Type().IsRegular() {
			files[path] = string(must(os.ReadFile(path)))
		}
		return nil
	})
	return files
}

func open(top, root string, settings config.Settings) *Workspace {
	dirs := config.Dirs{Home: top, Config: filepath.Join(top, "ws/conf"), Data: filepath.Join(top, "ws/data"), State: top + "-state"}
	return New([]string{filepath.Join(top, root)}, dirs, settings)
}

// attempts runs every kind of access on a path; "ok.txt" must exist.
func attempts(w *Workspace, path string) map[string]error {
	errs := map[string]error{}
	_, errs["read"] = w.Read(path)
	_, errs["write"] = w.Write(path, "", "changed")
	_, errs["move from"] = w.Move(path, "taken.txt")
	_, errs["move to"] = w.Move("ok.txt", path)
	_, errs["delete"] = w.Delete(path, true)
	return errs
}

func walked(t *testing.T, w *Workspace, walk Walk) (files []string) {
	t.Helper()
	walk.Recursive = true
	if err := w.Walk(t.Context(), walk, func(f Folder) bool {
		for _, entry := range f.Entries {
			if entry.Type().IsRegular() {
				files = append(files, f.PathOf(entry.Name()))
			}
		}
		return true
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func TestLinksDoNotLeadOutsideTheRoot(t *testing.T) {
	top := tree(t, "ws/ok.txt", "inside", "ws-old/a.txt", "outside", "ws/out", "-> ../ws-old", "link", "-> ws",
		"ws/abs", "-> TOP/ws/ok.txt", "ws/gone", "-> ../ws-old/none", "ws/loop", "-> loop")
	before := snapshot(top)
	for _, root := range []string{"ws", "link"} {
		w := open(top, root, config.Settings{})
		for _, path := range []string{"out/a.txt", "../ws-old/a.txt", "out/new.txt", "out/deep/new.txt", "gone/x", "loop/x", top + "/ws-old/a.txt", "~/ws-old/a.txt", "file://" + top + "/ws/%2e%2e/ws-old/a.txt"} {
			for what, err := range attempts(w, path) {
				if !fault.Is(err, fault.KindForbidden) {
					t.Errorf("root %s: %s %s: %v", root, what, path, err)
				}
			}
		}
		for _, path := range []string{"ok.txt", "./x/../ok.txt", "abs", top + "/ws/ok.txt", top + "/link/ok.txt", "file://" + top + "/link/ok.txt"} {
			if text, err := w.Read(path); text.Content != "inside" || text.Path != "ok.txt" {
				t.Errorf("root %s: read %s: %+v, %v", root, path, text, err)
			}
		}
		if got := walked(t, w, Walk{}); !slices.Equal(got, []string{"ok.txt"}) {
			t.Errorf("walked %q", got)
		}
	}
	if diff := cmp.Diff(before, snapshot(top)); diff != "" {
		t.Error(diff)
	}
	if _, err := open(top, "ws", config.Settings{}).Delete("out", true); err != nil || !exists(top+"/ws-old/a.txt") || exists(top+"/ws/out") {
		t.Errorf("deleting a link must take the link alone: %v", err)
	}
}

func TestSecretsAndPerchsOwnFilesAreDenied(t *testing.T) {
	denied := []string{".env", "app/.env.local", "app/.ENV", "prod.env", "certs/tls.key", "id_ed25519", ".ssh/config", "conf/settings.yml",
		"data/perch.db", ".perch/settings.yml", ".perch/Settings.Local.yml", "other/daemon.json", "other/daemon.lock"}
	pairs := []string{"ws/ok.txt", "", "ws/.env.example", "", "ws/.git/HEAD", "ref", "ws/alias", "-> .env", "ws/hooks", "-> .git", "ws/staged/settings.yml", "", "ws/to-staged", "-> staged"}
	for _, path := range denied {
		pairs = append(pairs, "ws/"+path, "secret")
	}
	top := tree(t, pairs...)
	w, before := open(top, "ws", config.Settings{}), snapshot(top)
	errs := map[string]error{}
	for _, path := range append(denied, ".env ", ".env::$DATA") {
		for what, err := range attempts(w, path) {
			errs[what+" "+path] = err
		}
	}
	_, errs["read by a link"] = w.Read("alias")
	_, errs["write in .git"] = w.Write(".git/hooks/pre-commit", "", "x")
	_, errs["write in .git by a link"] = w.Write("hooks/config", "", "x")
	_, errs["move their folder"] = w.Move(".perch", "open")
	_, errs["move a folder into place"] = w.Move("staged", "sub/.perch")
	_, errs["move a link into place"] = w.Move("to-staged", "sub/.perch")
	_, errs["delete their folder"] = w.Delete("app", true)
	_, errs["delete the root"] = w.Delete(".", true)
	for what, err := range errs {
		if !fault.Is(err, fault.KindForbidden) {
			t.Errorf("%s: %v", what, err)
		}
	}
	if diff := cmp.Diff(before, snapshot(top)); diff != "" {
		t.Error(diff)
	}
	if got, want := walked(t, w, Walk{Ignored: true}), []string{".env.example", "ok.txt", "staged/settings.yml"}; !slices.Equal(got, want) {
		t.Errorf("walked %q", got)
	}
	if text, err := w.Read(".git/HEAD"); text.Content != "ref" {
		t.Errorf(".git can be read: %v", err)
	}
	allowing := open(top, "ws", config.Settings{AllowFiles: []string{"certs/*.key", "settings.yml"}})
	if _, err := allowing.Read("certs/tls.key"); err != nil {
		t.Error(err)
	}
	if _, err := allowing.Read("conf/settings.yml"); err == nil {
		t.Error("allow_files opened Perch's own settings")
	}
}

func TestAccessRootsAddFolders(t *testing.T) {
	top := tree(t, "ws/ok.txt", "", "ws/lib/vendor/a.txt", "v", "notes/a.txt", "n", "scratch/a.txt", "s")
	w := open(top, "ws", config.Settings{AccessRoots: []config.AccessRoot{{Path: "~/notes"}, {Path: "~/scratch", Writable: true}, {Path: "~/ws/lib/vendor"}}})
	for _, path := range []string{"../notes/a.txt", "lib/vendor/a.txt"} {
		for what, err := range attempts(w, path) {
			if (err == nil) != (what == "read") {
				t.Errorf("%s %s: %v", what, path, err)
			}
		}
	}
	if _, err := w.Delete("lib", true); err == nil {
		t.Error("deleted a read-only root with its parent")
	}
	if change, err := w.Write("~/scratch/new/b.txt", "", "b"); change.Path != top+"/scratch/new/b.txt" {
		t.Errorf("%+v, %v", change, err)
	}
}

func TestRootsAsClientsSpellThem(t *testing.T) {
	top := tree(t, "my app#1é/a", "", "100%25/a", "")
	dir := top + "/my app#1é"
	for uri, want := range map[string]string{
		(&url.URL{Scheme: "file", Path: dir}).String(): dir, "file://" + dir + "/": dir, "file://localhost" + dir: dir,
		"FILE:" + dir: dir, dir: dir, "file://" + top + "/100%25": top + "/100%25", "https://example.com/a": "", "file://host/share": "",
	} {
		if got, _ := PathOfURI(uri); got != want {
			t.Errorf("%s: got %q, want %q", uri, got, want)
		}
	}
	for rest, want := range map[string]string{"///c%3A/src": "c%3A/src", "///C:/src": "C:/src", "//C:/src": "C:/src", `//C:\src`: `C:\src`, "//server/share/src": "//server/share/src"} {
		if got := localPath(rest, true); got != want {
			t.Errorf("on Windows, %s: got %q, want %q", rest, got, want)
		}
	}
}

func TestRootMayBeOneFile(t *testing.T) {
	w := open(tree(t, "ws/a.txt", "a", "ws/b.txt", "b"), "ws/a.txt", config.Settings{})
	if _, err := w.Write("a.txt", "", "new"); err != nil {
		t.Error(err)
	}
	if _, err := w.Read("b.txt"); !fault.Is(err, fault.KindForbidden) {
		t.Errorf("its neighbour: %v", err)
	}
}

func edit(w *Workspace, path, version, oldText, newText string) (Change, error) {
	return w.Update(path, version, func(t Text) (string, error) { return Replace(t.Content, oldText, newText, false) })
}

func TestEditChangesOnlyWhatWasAsked(t *testing.T) {
	for _, c := range []struct{ file, oldText, newText, want string }{
		{"host=a\r\nport=1\r\nend\r\n", "host=a\nport=1", "host=${H}\nport=$1$$", "host=${H}\r\nport=$1$$\r\nend\r\n"},
		{"a\nb", "a\r\nb", "c\r\nd", "c\nd"},
		{"a\r\nb\nc\r\nd\n", "c", "x\ny", "a\r\nb\nx\r\ny\r\nd\n"},
		{"\ufeffa\r\n", "a", "é\nb", "\ufeffé\r\nb\r\n"},
		{"\xff\xfea\x00\n\x00", "a", "é", "\xff\xfe\xe9\x00\n\x00"},
		{"caf\xe9 \x80\r\n", "café", "thé", "th\xe9 \x80\r\n"},
	} {
		top := tree(t, "ws/f", c.file, "ws/link", "-> f")
		if err := os.Chmod(top+"/ws/f", 0o775); err != nil {
			t.Fatal(err)
		}
		change, err := edit(open(top, "ws", config.Settings{}), "link", "", c.oldText, c.newText)
		files := snapshot(top + "/ws")
		if files[top+"/ws/f"] != c.want || len(files) != 3 || must(os.Stat(top+"/ws/f")).Mode() != 0o775 || !strings.Contains(change.Diff, "\n+") {
			t.Errorf("%q: got %q, %+v, %v", c.file, files, change, err)
		}
	}
}

func TestRefusedEditsSayWhyAndChangeNothing(t *testing.T) {
	top := tree(t, "ws/f", "one\n\ttwo three\none aaa\n", "ws/bin", "a\x00b", "ws/cut", "ok é\ncaf\xc3", "ws/latin", "ok\ncaf\xe9\n", "ws/huge", "", "ws/dir/x", "", "ws/locked", "one")
	if err := fault.First(os.Truncate(top+"/ws/huge", MaxFileBytes+1), os.Chmod(top+"/ws/locked", 0o444)); err != nil {
		t.Fatal(err)
	}
	w, before := open(top, "ws", config.Settings{}), snapshot(top)
	for _, c := range []struct{ path, version, oldText, want string }{
		{"f", "", "four", "matches nothing"}, {"f", "", "  two  three", "other spaces"}, {"f", "", "", "empty"},
		{"f", "", "one", "2 places (the first on line 1, the last on line 3)"}, {"f", "", "aa", "2 places"},
		{"f", "0123", "two", "has changed"}, {"bin", "", "a", "binary"}, {"cut", "", "ok", "damaged character on line 2"},
		{"huge", "", "a", "limit is 16 MiB"}, {"dir", "", "a", "folder"}, {"none", "", "a", "does not exist"}, {"locked", "", "one", "read-only"},
	} {
		if _, err := edit(w, c.path, c.version, c.oldText, "new"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if _, err := edit(w, "latin", "", "ok", "да"); err == nil || !strings.Contains(err.Error(), "saved as Windows 1252") {
		t.Errorf("text that its encoding cannot hold: %v", err)
	}
	if !cmp.Equal(before, snapshot(top)) {
		t.Error("a refused edit changed something")
	}
	if _, err := edit(w, "f", must(w.Read("f")).Version, "two", "2"); err != nil {
		t.Errorf("with the current version: %v", err)
	}
}

func TestParallelEditsAllLand(t *testing.T) {
	w := open(tree(t, "ws/f", "0 1 2 3 4 5 6 7"), "ws", config.Settings{})
	var edits sync.WaitGroup
	for i := range 8 {
		edits.Go(func() { must(edit(w, "f", "", fmt.Sprint(i), "x")) })
	}
	edits.Wait()
	if got := must(w.Read("f")).Content; got != "x x x x x x x x" {
		t.Errorf("got %q", got)
	}
}

func TestMoveAndDeleteLoseNothingUnasked(t *testing.T) {
	w := open(tree(t, "ws/a", "a", "ws/dir/b", "b"), "ws", config.Settings{})
	if _, err := w.Move("a", "dir/b"); !fault.Is(err, fault.KindConflict) {
		t.Errorf("onto a file: %v", err)
	}
	if _, err := w.Delete("dir", false); !fault.Is(err, fault.KindConflict) {
		t.Errorf("a full folder: %v", err)
	}
	must(w.Move("dir", "new/place"))
	must(w.Delete("a", false))
	if got := walked(t, w, Walk{}); !slices.Equal(got, []string{"new/place/b"}) {
		t.Errorf("left %q", got)
	}
}

func TestWalkHonoursGitignore(t *testing.T) {
	pairs := []string{
		"ws/.gitignore", "\ufeff*.log\r\n!keep.log\r\n# note\r\n/top.txt  \r\nbuild/\r\ndocs/**/draft.md\r\ncache/**\r\n!cache/keep\r\n{a,b}\r\n\\#hash\r\n",
		"ws/src/.gitignore", "!debug.log\n/gen\n", "ws/.git/info/exclude", "mine\n",
	}
	kept := []string{"a", "keep.log", "cache/keep", "src/build", "src/debug.log", "src/top.txt", "src/x/gen"}
	for _, path := range append([]string{"x.log", "top.txt", "build/keep.log", "docs/draft.md", "docs/a/b/draft.md", "cache/x", "{a,b}", "#hash", "mine", "src/gen/x", "src/x/y.log"}, kept...) {
		pairs = append(pairs, "ws/"+path, "")
	}
	w := open(tree(t, pairs...), "ws", config.Settings{})
	if got := walked(t, w, Walk{Glob: "[^.]*"}); !slices.Equal(got, kept) {
		t.Errorf("walked %q", got)
	}
	if got := walked(t, w, Walk{Path: "src/x"}); !slices.Equal(got, []string{"src/x/gen"}) {
		t.Errorf("from a subfolder, walked %q", got)
	}
}

func FuzzPathsStayInside(f *testing.F) {
	for _, seed := range []string{"a/b", "../out/x", "up/x", "up/../../out/x", "~/out/x", "file:///", "a/./.env", "\x00", ".git/x", "/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		top := tree(t, "ws/ok.txt", "", "ws/up", "-> ../out", "ws/.env", "secret", "out/x", "secret")
		w, before := open(top, "ws", config.Settings{}), snapshot(top+"/out")
		// A path that names something beyond the test's own folder is only judged, never acted on.
		if abs, err := w.absolute(path); err == nil && !strings.HasPrefix(abs, top+"/") {
			if p, err := w.locate(path, writing); err == nil && !strings.HasPrefix(p.abs, top+"/ws") {
				t.Fatalf("%q leads to %s", path, p.abs)
			}
			return
		}
		if text, _ := w.Read(path); text.Content == "secret" {
			t.Fatalf("read a secret by %q", path)
		}
		for what, err := range attempts(w, path) {
			if _, ok := fault.As(err); err != nil && !ok {
				t.Errorf("%s %q: unworded error %v", what, path, err)
			}
		}
		if !cmp.Equal(before, snapshot(top+"/out")) || len(must(os.ReadDir(top))) != 2 || string(must(os.ReadFile(top+"/ws/.env"))) != "secret" {
			t.Fatalf("%q changed what it must not", path)
		}
	})
}

func FuzzEditKeepsTheRest(f *testing.F) {
	f.Add("a\r\nb\nc\r\n", "b", "x\ny")
	f.Add("\ufeffa\r\nb\r\n", "a\nb", "$1")
	f.Add("a\nb\r\nc", "b\n", "")
	f.Fuzz(func(t *testing.T, file, oldText, newText string) {
		text, err := decode("f", []byte(file))
		if err != nil {
			return
		}
		if same := must(text.encode(text.Content)); string(same) != file {
			t.Fatalf("no change turned %q into %q", file, same)
		}
		content, err := Replace(text.Content, oldText, newText, false)
		if err != nil || strings.Contains(content, "\r") {
			return
		}
		if before, after, _ := strings.Cut(text.Content, Unix(oldText)); content != before+Unix(newText)+after {
			t.Fatalf("got %q", content)
		}
		data, err := text.encode(content)
		if again, errAgain := decode("f", data); err == nil && errAgain == nil && !strings.HasPrefix(content, "\ufeff") && charset.Marked([]byte(content)) == nil && again.Content != content {
			t.Fatalf("wrote %q for %q", data, content)
		}
	})
}

func FuzzLastIgnoreRuleDecides(f *testing.F) {
	f.Add("\ufeff*.log\r\n!keep/**\n[\n\\ \n{a}/", "keep/a.log")
	f.Fuzz(func(t *testing.T, rules, path string) {
		if !fs.ValidPath(path) {
			return
		}
		gitignore.Ignored(gitignore.Parse(rules, "sub/"), "sub/"+path, true) // must not panic
		if !gitignore.Ignored(gitignore.Parse(rules+"\n*", "sub/"), "sub/"+path, false) || gitignore.Ignored(gitignore.Parse(rules+"\n!*", "sub/"), "sub/"+path, false) {
			t.Error("the last rule did not decide")
		}
	})
}
