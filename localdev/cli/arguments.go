package cli

import (
	"fmt"
	"os"
	"reflect"

	"github.com/alecthomas/kong"
)

// verbatimArguments replaces kong's readers of text and paths. Those pass each
// value through JSON, which changes the bytes of a file name that is not UTF-8.
func verbatimArguments() []kong.Option {
	return []kong.Option{
		kong.KindMapper(reflect.String, verbatim(func(text string) (string, error) { return text, nil })),
		kong.NamedMapper("path", verbatim(func(path string) (string, error) { return kong.ExpandPath(path), nil })),
		kong.NamedMapper("existingfile", verbatim(func(path string) (string, error) { return existing(path, false) })),
		kong.NamedMapper("existingdir", verbatim(func(path string) (string, error) { return existing(path, true) })),
	}
}

// verbatim stores what read makes of an argument, or adds it to a list.
func verbatim(read func(string) (string, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		token, err := ctx.Scan.PopValue("string")
		if err != nil {
			return err
		}
		value, err := read(token.String())
		if err != nil {
			return err
		}
		if target.Kind() == reflect.Slice {
			target.Set(reflect.Append(target, reflect.ValueOf(value)))
		} else {
			target.SetString(value)
		}
		return nil
	}
}

// existing returns the absolute path of a file, or of a folder.
func existing(path string, wantFolder bool) (string, error) {
	path = kong.ExpandPath(path)
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case info.IsDir() && !wantFolder:
		return "", fmt.Errorf("%q is a folder, not a file", path)
	case !info.IsDir() && wantFolder:
		return "", fmt.Errorf("%q is not a folder", path)
	}
	return path, nil
}
