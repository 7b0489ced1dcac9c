// Package host runs one part of Perch as a Lambda function, on DynamoDB, S3, SSM
// and SES. Each main beside it names its part. What the parts do belongs to app.
package host

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/shared/alert/channel/ses"
	"perch/shared/api/lambdahttp"
	"perch/shared/app"
	"perch/shared/base/settings"
	"perch/shared/knowledge/extract"
	"perch/shared/knowledge/worker"
	"perch/shared/search/embed/bedrock"
	"perch/shared/search/embed/modelfile"
	"perch/shared/store/blob/s3"
	"perch/shared/store/table"
	"perch/shared/store/table/dynamo"
	"perch/shared/store/vault/ssm"
)

// Serve answers API Gateway events with one of the app's handlers.
func Serve(handler func(*app.App) (http.Handler, error)) {
	start(extract.Extractor{}, func(o app.Options, account aws.Config) (any, error) {
		a, err := open(o, account)
		if err != nil {
			return nil, err
		}
		h, err := handler(a)
		return lambdahttp.Handle(h, a.Log), err
	})
}

// wakeUp is a job's event. The scheduler's has no keys.
type wakeUp struct {
	Woken []table.Key `json:"woken"`
}

// Run runs a job once for each event.
func Run(name string) { RunWith(name, extract.Extractor{}) }

// RunWith is Run for a job that reads formats which the other functions do not link.
func RunWith(name string, extractor extract.Extractor) {
	start(extractor, func(o app.Options, account aws.Config) (any, error) {
		a, err := open(o, account)
		if err != nil {
			return nil, err
		}
		job := a.Job(name)
		job.Timeout -= 10 * time.Second // to record the run before Lambda ends it
		return func(ctx context.Context, event wakeUp) error {
			err := job.Run(ctx, event.Woken)
			if err != nil {
				a.Log.ErrorContext(ctx, "job failed", "job", name, "err", err) // an alarm counts these
			}
			return err
		}, nil
	})
}

// builder makes what lambda.Start takes, from options that have no storage yet.
type builder func(app.Options, aws.Config) (handler any, err error)

// start serves events until the process ends. A function that lacks a setting ends at once.
// The same program is its own extraction worker.
func start(extractor extract.Extractor, build builder) {
	if slices.Contains(os.Args, worker.Arg) {
		worker.Serve(os.Stdin, os.Stdout, extractor)
		return
	}
	var level slog.LevelVar
	log := slog.New(withRequestID{slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: &level})})
	handler, err := prepare(build, log, &level)
	if err != nil {
		log.Error("cannot start", "err", err)
		os.Exit(1)
	}
	lambda.Start(handler)
}

func prepare(build builder, log *slog.Logger, level *slog.LevelVar) (any, error) {
	loaded, err := settings.Load(os.Getenv)
	if err = errors.Join(err, require("PERCH_TABLE", "PERCH_BUCKET", "PERCH_PUBLIC_URL", "AWS_REGION")); err != nil {
		return nil, err
	}
	level.Set(loaded.LogLevel)
	account, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, err
	}
	return build(app.Options{
		Settings: loaded, Now: time.Now, Log: log, Tick: time.Minute, BackupNotice: app.CloudBackupNotice, Linger: true, CacheDir: filepath.Join(os.TempDir(), "perch"),
		Extract: worker.NewPool().Extract,
	}, account)
}

// open builds the app on the stack's table and bucket. The model stays in the bucket until a text needs it.
func open(o app.Options, account aws.Config) (*app.App, error) {
	records, err := dynamo.Open(context.Background(), account, o.Settings.Table)
	if err != nil {
		return nil, err
	}
	o.Table, o.Blobs = records, s3.New(account, o.Settings.Bucket)
	o.KeyStore = ssm.Parameter{Account: account, Name: "/perch/" + o.Settings.Table + "/sealing-key"}
	if o.Settings.MailFrom != "" && o.Settings.SMTPURL == "" {
		o.Mailer = ses.New(sesv2.NewFromConfig(account), o.Settings.MailFrom)
	}
	switch o.Settings.Embedder {
	case "builtin":
		o.Embedder = o.BuiltinModel(func(ctx context.Context, pin modelfile.Pin) (io.ReadCloser, error) {
			return o.Blobs.Get(ctx, pin.Key())
		})
	case "bedrock":
		o.Embedder = bedrock.New(account)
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
