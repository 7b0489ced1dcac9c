// Package blobtest defines what a blob store must do, and offers one that fails on purpose.
package blobtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"perch/shared/store/blob"
)

// Run checks a backend. Each call of open gives an empty store.
func Run(t *testing.T, open func(*testing.T) blob.Store) {
	for name, check := range map[string]func(*testing.T, blob.Store){
		"PutReplacesAndDeleteRemoves": putReplacesAndDeleteRemoves,
		"RangesAreExact":              rangesAreExact,
		"ListResumesInOrder":          listResumesInOrder,
		"ListKeepsToItsPrefix":        listKeepsToItsPrefix,
		"SwapNeedsTheCurrentTag":      swapNeedsTheCurrentTag,
		"RivalSwapsLoseNothing":       rivalSwapsLoseNothing,
		"UnsafeKeysAreRefused":        unsafeKeysAreRefused,
	} {
		t.Run(name, func(t *testing.T) { check(t, open(t)) })
	}
}

func want(t *testing.T, action string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got error %v, want %v", action, got, want)
	}
}

func putReplacesAndDeleteRemoves(t *testing.T, s blob.Store) {
	ctx := t.Context()
	_, err := s.Get(ctx, "a/b")
	want(t, "get before put", err, blob.ErrNotFound)
	for _, text := range []string{"the first text", "\x00\xff", ""} {
		want(t, "put", s.Put(ctx, "a/b", strings.NewReader(text)), nil)
		if got, err := blob.Read(ctx, s, "a/b"); err != nil || string(got) != text {
			t.Fatalf("read %q, %v; want %q", got, err, text)
		}
	}
	want(t, "delete", s.Delete(ctx, "a/b"), nil)
	want(t, "delete again", s.Delete(ctx, "a/b"), nil)
	_, err = s.Get(ctx, "a/b")
	want(t, "get after delete", err, blob.ErrNotFound)
}

func rangesAreExact(t *testing.T, s blob.Store) {
	ctx := t.Context()
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	want(t, "put", s.Put(ctx, "big", bytes.NewReader(data)), nil)
	for _, r := range [][2]int{{0, 1}, {7, 70000}, {len(data) - 3, len(data)}, {0, len(data)}} {
		got := make([]byte, r[1]-r[0])
		want(t, "read range", s.ReadAt(ctx, "big", got, int64(r[0])), nil)
		if !bytes.Equal(got, data[r[0]:r[1]]) {
			t.Fatalf("range %v has other bytes", r)
		}
	}
	want(t, "read across the end", s.ReadAt(ctx, "big", make([]byte, 4), int64(len(data)-3)), blob.ErrShort)
	want(t, "read past the end", s.ReadAt(ctx, "big", make([]byte, 4), int64(len(data))), blob.ErrShort)
	want(t, "read nothing there", s.ReadAt(ctx, "none", make([]byte, 4), 0), blob.ErrNotFound)
}

func listResumesInOrder(t *testing.T, s blob.Store) {
	keys := []string{"a/b-c", "a/b.d", "a/b/c", "a/b/d", "a/b0", "a/c/a"}
	for _, key := range append([]string{"b"}, keys...) {
		want(t, "put", s.Put(t.Context(), key, strings.NewReader(key)), nil)
	}
	for after, expected := range map[string][]string{"": keys, "a/b.d": keys[2:], "a/b/c": keys[3:], "a/b/~": keys[4:], "a/c/a": nil, "z": nil} {
		var got []string
		for info, err := range s.List(t.Context(), "a/", after) {
			want(t, "list", err, nil)
			got = append(got, info.Key)
		}
		if !slices.Equal(got, expected) {
			t.Errorf("after %q come %v, want %v", after, got, expected)
		}
	}
}

func listKeepsToItsPrefix(t *testing.T, s blob.Store) {
	keys := []string{"a/b/c", "a/b2", "ab/c", "z"}
	for _, key := range keys {
		want(t, "put", s.Put(t.Context(), key, strings.NewReader(key)), nil)
	}
	for prefix, expected := range map[string][]string{"": keys, "a": keys[:3], "a/": keys[:2], "a/b/": keys[:1], "none/": nil} {
		var got []string
		for info, err := range s.List(t.Context(), prefix, "") {
			want(t, "list", err, nil)
			if info.Size != int64(len(info.Key)) || time.Since(info.Modified).Abs() > time.Hour {
				t.Errorf("listed %+v", info)
			}
			got = append(got, info.Key)
		}
		if !slices.Equal(got, expected) {
			t.Errorf("prefix %q lists %v, want %v", prefix, got, expected)
		}
	}
}

func swapNeedsTheCurrentTag(t *testing.T, s blob.Store) {
	ctx := t.Context()
	_, _, err := s.Load(ctx, "m", "")
	want(t, "load before swap", err, blob.ErrNotFound)
	first, err := s.Swap(ctx, "m", "", []byte("one"))
	want(t, "create", err, nil)
	_, err = s.Swap(ctx, "m", "", []byte("rival"))
	want(t, "create again", err, blob.ErrConflict)
	_, _, err = s.Load(ctx, "m", first)
	want(t, "load what is known", err, blob.ErrNotModified)
	second, err := s.Swap(ctx, "m", first, []byte("two"))
	want(t, "replace", err, nil)
	_, err = s.Swap(ctx, "m", first, []byte("late"))
	want(t, "replace with an old tag", err, blob.ErrConflict)
	if data, tag, err := s.Load(ctx, "m", first); err != nil || string(data) != "two" || tag != second {
		t.Fatalf("loaded %q, %q, %v; want two, %q", data, tag, err, second)
	}
	want(t, "delete", s.Delete(ctx, "m"), nil)
	_, err = s.Swap(ctx, "m", second, []byte("three"))
	want(t, "replace what was deleted", err, blob.ErrConflict)
}

func rivalSwapsLoseNothing(t *testing.T, s blob.Store) {
	ctx := t.Context()
	var writers errgroup.Group
	for w := range 8 {
		writers.Go(func() error {
			for {
				data, tag, err := s.Load(ctx, "m", "")
				if err != nil && !errors.Is(err, blob.ErrNotFound) {
					return err
				}
				if bytes.Contains(data, []byte(strconv.Itoa(w))) {
					return nil
				}
				if _, err = s.Swap(ctx, "m", tag, strconv.AppendInt(data, int64(w), 10)); !errors.Is(err, blob.ErrConflict) {
					return err
				}
			}
		})
	}
	want(t, "swap", writers.Wait(), nil)
	data, err := blob.Read(ctx, s, "m")
	if slices.Sort(data); err != nil || string(data) != "01234567" {
		t.Fatalf("the writers left %q, %v", data, err)
	}
}

func unsafeKeysAreRefused(t *testing.T, s blob.Store) {
	for _, key := range []string{"", "../a", "a/../b", "/a", "a/", "a//b", ".hidden", `a\b`, "a b", strings.Repeat("a", 201)} {
		want(t, "put "+key, s.Put(t.Context(), key, strings.NewReader("x")), blob.ErrKey)
		_, err := s.Get(t.Context(), key)
		want(t, "get "+key, err, blob.ErrKey)
		want(t, "delete "+key, s.Delete(t.Context(), key), blob.ErrKey)
	}
}
