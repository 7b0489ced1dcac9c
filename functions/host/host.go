// Package host runs one face or job of Perch as a Lambda function, on DynamoDB.
// What it does belongs to app. Each main beside it names its face or job, and the
// other services that template.yaml lets it use, each of which is a package below
// this one. A function so links and starts nothing that it cannot run.
package host

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"perch/shared/api/lambdahttp"
	"perch/shared/app"
	"perch/shared/base/settings"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/worker"
	"perch/shared/search/embed"
	"perch/shared/store/table"
	"perch/shared/store/table/dynamo"
)

// Service gives the app's options something that AWS provides.
type Service func(*app.Options, aws.Config)

// Serve answers API Gateway events with the handler of a face.
func Serve(handler func(*app.App) (http.Handler, error), services ...Service) {
	workIfAsked(extract.Extractor{})
	Start(func(o app.Options, account aws.Config) (any, error) {
		a, err := open(o, account, services)
		if err != nil {
			return nil, err
		}
		h, err := handler(a)
		return lambdahttp.Handle(h, a.Log), err
	})
}

// workIfAsked makes the program an extraction worker, and ends it afterwards, if
// it was started as one. Each function is its own worker.
func workIfAsked(extractor extract.Extractor) {
	if slices.Contains(os.Args, worker.Arg) {
		worker.Serve(os.Stdin, os.Stdout, extractor)
		os.Exit(0)
	}
}

// WakeUp is a job's event. The scheduler's has no keys.
type WakeUp struct {
	Woken []table.Key `json:"woken"`
}

// Run runs a job once for each event.
func Run(makeJob func(*app.App) *app.Job, services ...Service) {
	RunWith(extract.Extractor{}, makeJob, services...)
}

// RunWith is Run for a job that reads formats which the other functions do not link.
func RunWith(extractor extract.Extractor, makeJob func(*app.App) *app.Job, services ...Service) {
	workIfAsked(extractor)
	Start(func(o app.Options, account aws.Config) (any, error) {
		a, err := open(o, account, services)
		if err != nil {
			return nil, err
		}
		job := makeJob(a)
		job.Timeout -= 10 * time.Second // to record the run before Lambda ends it
		return func(ctx context.Context, event WakeUp) error {
			err := job.Run(ctx, event.Woken)
			if err != nil {
				a.Log.ErrorContext(ctx, "job failed", "job", job.Name, "err", err) // an alarm counts these
			}
			return err
		}, nil
	})
}

// Builder makes what lambda.Start takes, from options that have no storage yet.
type Builder func(app.Options, aws.Config) (handler any, err error)

// Start serves events until the process ends. A function ends at once if it lacks
// a setting that all need, or one of the variables in needs.
func Start(build Builder, needs ...string) {
	var level slog.LevelVar
	log := slog.New(withRequestID{slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: &level})})
	handler, err := prepare(build, needs, log, &level)
	if err != nil {
		log.Error("cannot start", "err", err)
		os.Exit(1)
	}
	lambda.Start(handler)
}

func prepare(build Builder, needs []string, log *slog.Logger, level *slog.LevelVar) (any, error) {
	loaded, err := settings.Load(os.Getenv)
	if err = errors.Join(err, require("PERCH_TABLE", "PERCH_BUCKET", "PERCH_PUBLIC_URL", "AWS_REGION"), require(needs...)); err != nil {
		return nil, err
	}
	level.Set(loaded.LogLevel)
	account, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, err
	}
	return build(app.Options{
		Settings: loaded, Now: time.Now, Log: log, Tick: time.Minute, BackupNotice: app.CloudBackupNotice, Linger: true, CacheDir: filepath.Join(os.TempDir(), "perch"),
	}, account)
}

// open builds the app on the stack's table.
func open(o app.Options, account aws.Config, services []Service) (*app.App, error) {
	records, err := dynamo.Open(context.Background(), account, o.Settings.Table)
	if err != nil {
		return nil, err
	}
	o.Table, o.Blobs, o.KeyStore, o.Embedder = records, noBucket{}, noKeyStore{}, embed.None{}
	o.Extract = worker.NewPool().Extract
	for _, use := range services {
		use(&o, account)
	}
	return app.New(o)
}

func require(names ...string) (err error) {
	for _, name := range names {
		if os.Getenv(name) == "" {
			err = errors.Join(err, errors.New(name+" is not set"))
		}
	}
	return err
}
