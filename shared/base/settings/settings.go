// Package settings reads the environment variables that configure a Perch
// server, the same on Lambda and on one machine. Their defaults live here and
// nowhere else. The settings files of the local commands belong to localdev.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Version is the release of Perch. Release builds set it with the linker.
var Version = "0.2.0-dev"

// Settings is a server's configuration. URLs have no trailing slash.
type Settings struct {
	PublicURL   string // the base of every link and snippet
	Port        int
	AdminKey    string
	SealingKeys []string // the first is in force, and the others only open what they sealed
	AllowHosts  []string
	LogLevel    slog.Level
	Retention   time.Duration // zero keeps history for good
	StopTimeout time.Duration

	Table, Bucket string // in AWS

	Embedder    string
	ModelDir    string
	ModelHub    string
	OllamaURL   string
	OllamaModel string

	SMTPURL  string
	MailFrom string

	OIDC OIDC

	RegistryURL string
	Catalog     Catalog
}

// MinKeyLength is the fewest characters in a key that an operator chooses.
const MinKeyLength = 32

// Load reads the settings through getenv. Its error names every bad one.
func Load(getenv func(string) string) (Settings, error) {
	env := reader{getenv: getenv}
	s := Settings{
		PublicURL:   cmp.Or(env.url("PERCH_PUBLIC_URL", ""), env.url("MCPOLLY_HOST", "")),
		Port:        env.number("PORT", 3000, 0, 65535),
		AdminKey:    env.text("PERCH_ADMIN_KEY", ""),
		SealingKeys: env.sealingKeys(),
		AllowHosts:  strings.Fields(strings.ReplaceAll(getenv("PERCH_ALLOW_HOSTS"), ",", " ")),
		Retention:   time.Duration(env.number("PERCH_RETENTION_DAYS", 0, 0, 36500)) * 24 * time.Hour,
		StopTimeout: time.Duration(env.number("STOP_TIMEOUT_SECONDS", 300, 1, 7*24*3600)) * time.Second,
		Table:       env.text("PERCH_TABLE", ""),
		Bucket:      env.text("PERCH_BUCKET", ""),
		Embedder:    env.choice("PERCH_EMBEDDER", "builtin", "ollama", "bedrock", "none"),
		ModelDir:    env.text("PERCH_MODEL_DIR", ""),
		ModelHub:    env.url("HF_ENDPOINT", "https://huggingface.co"),
		OllamaURL:   env.url("OLLAMA_URL", "http://localhost:11434"),
		OllamaModel: env.text("OLLAMA_EMBEDDING_MODEL", "all-minilm"),
		SMTPURL:     env.text("PERCH_SMTP_URL", ""),
		MailFrom:    env.text("PERCH_MAIL_FROM", ""),
		RegistryURL: env.url("PERCH_REGISTRY_URL", "https://registry.modelcontextprotocol.io"),
		Catalog:     env.catalog(),
		OIDC:        env.oidc(),
	}
	level := env.choice("PERCH_LOG_LEVEL", "info", "debug", "warn", "error")
	env.errs = append(env.errs, s.LogLevel.UnmarshalText([]byte(level)))
	if s.AdminKey != "" && len(s.AdminKey) < MinKeyLength {
		env.refuse("PERCH_ADMIN_KEY must have at least %d characters", MinKeyLength)
	}
	return s, errors.Join(env.errs...)
}

// reader gathers errors, so that one start names all that is wrong.
type reader struct {
	getenv func(string) string
	errs   []error
}

func (r *reader) refuse(format string, args ...any) {
	r.errs = append(r.errs, fmt.Errorf(format, args...))
}

func (r *reader) text(name, fallback string) string {
	return cmp.Or(strings.TrimSpace(r.getenv(name)), fallback)
}

func (r *reader) number(name string, fallback, least, most int) int {
	text := r.text(name, strconv.Itoa(fallback))
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		r.refuse("%s is %q; it must be a whole number from %d to %d", name, text, least, most)
	}
	return n
}

// choice reads one of several words, of which the first is the default.
func (r *reader) choice(name string, words ...string) string {
	word := strings.ToLower(r.text(name, words[0]))
	if !slices.Contains(words, word) {
		r.refuse("%s is %q; it must be one of %s", name, word, strings.Join(words, ", "))
		return words[0]
	}
	return word
}

func (r *reader) url(name, fallback string) string {
	text := strings.TrimRight(r.text(name, fallback), "/")
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		r.refuse("%s must be a URL that starts with http:// or https://", name)
	}
	return text
}
