// Package config owns what Perch keeps on a person's machine about itself: its
// folders, the layers of settings, the address of a running daemon, and from
// those, which Perch a command talks to. The settings of the service, which
// come from the environment on every host, are in shared/base/settings.
package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Dirs are Perch's folders. None of them need exist.
type Dirs struct {
	// Home is the user's home folder, or "" when the environment names none.
	Home string
	// Config holds settings.yml.
	Config string
	// Data holds the daemon's records.
	Data string
	// State holds what can be lost without harm: logs, spools, logins, workspace state.
	State string
}

// Locate finds the folders from the environment: the XDG variables on every
// system, else AppData on Windows and the XDG defaults elsewhere.
func Locate(getenv func(string) string) (Dirs, error) {
	home := getenv("HOME")
	var roaming, local string
	if runtime.GOOS == "windows" {
		home, roaming, local = cmp.Or(getenv("USERPROFILE"), home), getenv("APPDATA"), getenv("LOCALAPPDATA")
	}
	// A relative base would put Perch's files wherever a command happens to run.
	under := func(bases ...string) string {
		for _, base := range bases {
			if filepath.IsAbs(base) {
				return filepath.Join(base, "perch")
			}
		}
		return ""
	}
	d := Dirs{
		Home:   home,
		Config: under(getenv("XDG_CONFIG_HOME"), roaming, filepath.Join(home, ".config")),
		Data:   under(getenv("XDG_DATA_HOME"), local, filepath.Join(home, ".local", "share")),
		State:  under(getenv("XDG_STATE_HOME"), local, filepath.Join(home, ".local", "state")),
	}
	if dir := getenv("PERCH_CONFIG_DIR"); dir != "" {
		abs, err := filepath.Abs(d.Expand(dir))
		if err != nil {
			return Dirs{}, err
		}
		d.Config = abs
	}
	if d.Config == "" || d.Data == "" || d.State == "" {
		return Dirs{}, errors.New("cannot tell where Perch keeps its files: set HOME, or XDG_CONFIG_HOME, XDG_DATA_HOME and XDG_STATE_HOME")
	}
	return d, nil
}

// SettingsFile is the user's own settings: the file that has the last word, or else where to make one.
func (d Dirs) SettingsFile() string {
	for _, extension := range slices.Backward(extensions) {
		path := filepath.Join(d.Config, settingsName+extension)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return filepath.Join(d.Config, "settings.yml")
}

// Expand replaces a leading ~ with the home folder.
func (d Dirs) Expand(path string) string {
	if d.Home != "" && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		return filepath.Join(d.Home, path[1:])
	}
	return path
}
