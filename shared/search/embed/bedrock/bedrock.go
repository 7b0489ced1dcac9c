// Package bedrock embeds text with Titan Text Embeddings V2 on Amazon Bedrock.
package bedrock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/smithy-go"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"perch/shared/search/embed"
)

const (
	modelID    = "amazon.titan-embed-text-v2:0"
	dimensions = 512
	// parallel is the number of calls in flight. Titan takes one text a call.
	parallel   = 8
	maxBackoff = 500 * time.Millisecond
	maxKept    = 1024
)

// throttles are the errors by which Bedrock asks for fewer requests.
var throttles = []string{"ThrottlingException", "ServiceQuotaExceededException", "ServiceUnavailableException", "ModelNotReadyException"}

// Model is an embed.Embedder.
type Model struct {
	// invoke stands for the client, with which the dashboard would link every operation of the service.
	invoke func(context.Context, *bedrockruntime.InvokeModelInput, ...func(*bedrockruntime.Options)) (*bedrockruntime.InvokeModelOutput, error)
	// kept has the vectors of batches that were throttled part of the way. Without it,
	// a batch of more texts than the quota allows at once would never be finished.
	kept *lru.Cache[string, []float32]
}

// New returns the model in the account and region of config.
func New(config aws.Config) *Model {
	// By default the SDK waits for so long that the caller's time may run out, and
	// then stops retrying with an error of its own. Either would hide the throttling.
	retryer := retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff, o.RateLimiter = maxBackoff, ratelimit.None })
	kept, _ := lru.New[string, []float32](maxKept) // fails only for a size below 1
	client := bedrockruntime.NewFromConfig(config, func(o *bedrockruntime.Options) { o.Retryer = retryer })
	return &Model{invoke: client.InvokeModel, kept: kept}
}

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
		if vector, ok := m.kept.Get(text); ok {
			vectors[i] = vector
			continue
		}
		group.Go(func() (err error) {
			vectors[i], err = m.ask(ctx, text)
			return err
		})
	}
	err := group.Wait()
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(throttles, refusal.ErrorCode()) {
		for i, vector := range vectors {
			if vector != nil {
				m.kept.Add(texts[i], vector)
			}
		}
		return nil, fmt.Errorf("%w (Bedrock: %s)", embed.ErrThrottled, refusal.ErrorCode())
	}
	if err != nil {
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
	out, err := m.invoke(ctx, &bedrockruntime.InvokeModelInput{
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
