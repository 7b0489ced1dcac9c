// Package bedrock embeds text with Titan Text Embeddings V2 on Amazon Bedrock.
package bedrock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"golang.org/x/sync/errgroup"
)

const (
	modelID    = "amazon.titan-embed-text-v2:0"
	dimensions = 512
	// parallel is the number of calls in flight. Titan takes one text a call.
	parallel = 8
)

// Model is an embed.Embedder.
type Model struct{ client *bedrockruntime.Client }

// New returns the model in the account and region of config.
func New(config aws.Config) *Model { return &Model{client: bedrockruntime.NewFromConfig(config)} }

// ID names the model and the length of its vectors, of which it offers several.
func (*Model) ID() string { return fmt.Sprintf("bedrock:%s:%d", modelID, dimensions) }

type request struct {
	Text       string `json:"inputText"`
	Dimensions int    `json:"dimensions"`
	Normalize  bool   `json:"normalize"`
}

// Embed implements embed.Embedder.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, text := range texts {
		group.Go(func() (err error) {
			vectors[i], err = m.ask(ctx, text)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("embed with %s: %w", modelID, err)
	}
	return vectors, nil
}

func (m *Model) ask(ctx context.Context, text string) ([]float32, error) {
	// Titan refuses an empty text.
	body, err := json.Marshal(request{Text: cmp.Or(text, " "), Dimensions: dimensions, Normalize: true})
	if err != nil {
		return nil, err
	}
	out, err := m.client.InvokeModel(ctx, &bedrockruntime.InvokeModelInput{
		ModelId: aws.String(modelID), ContentType: aws.String("application/json"), Body: body,
	})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Embedding []float32 `json:"embedding"`
	}
	if err := json.Unmarshal(out.Body, &reply); err != nil {
		return nil, fmt.Errorf("read reply: %w", err)
	}
	if len(reply.Embedding) != dimensions {
		return nil, fmt.Errorf("a vector has %d dimensions, not %d", len(reply.Embedding), dimensions)
	}
	return reply.Embedding, nil
}
