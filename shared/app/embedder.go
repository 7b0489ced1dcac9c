package app

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"perch/shared/jobstatus"
	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/embed/modelfile"
	"perch/shared/search/embed/ollama"
)

// namedEmbedder returns the embedder that the settings name. Bedrock needs AWS
// credentials, so a host supplies that one.
func (o Options) namedEmbedder() (embed.Embedder, error) {
	switch o.Settings.Embedder {
	case "builtin":
		return o.BuiltinModel(modelfile.Hub(o.Settings.ModelHub)), nil
	case "ollama":
		return ollama.New(o.Settings.OllamaURL, o.Settings.OllamaModel), nil
	case "none":
		return embed.None{}, nil
	}
	return nil, fmt.Errorf("PERCH_EMBEDDER=%s is not available here", o.Settings.Embedder)
}

// BuiltinModel returns the built-in embedder, which takes its weights from
// source when it is first used.
func (o Options) BuiltinModel(source modelfile.Source) *minilm.Model {
	return minilm.New(minilm.Options{Dir: o.Settings.ModelDir, Cache: filepath.Join(o.CacheDir, "models"), Source: source, Background: o.Local, Log: o.Log})
}

// describeEmbedder tries only Ollama: trying the others would fetch a model, or cost money.
func (o Options) describeEmbedder(ctx context.Context) jobstatus.Embedder {
	described := jobstatus.Embedder{Kind: o.Settings.Embedder, Model: o.Embedder.ID(), Ready: o.Embedder.ID() != ""}
	if o.Settings.Embedder == "ollama" {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := o.Embedder.Embed(ctx, []string{"ready"})
		described.Model, described.Ready = o.Settings.OllamaModel, err == nil
	}
	return described
}

// tryModel leaves the built-in model alone on one machine until it is loaded, as asking it could start a download.
func (o Options) tryModel(ctx context.Context) error {
	builtin, isBuiltin := o.Embedder.(interface{ Loaded() bool })
	switch {
	case o.Embedder.ID() == "":
		return jobstatus.ErrOff
	case o.Local && isBuiltin && !builtin.Loaded():
		return jobstatus.ErrUntried
	}
	_, err := o.Embedder.Embed(ctx, []string{"ready"})
	return err
}
