// Package app wires the domains and their jobs, once, for Lambda and for
// `perch serve` alike. A host gives it a table and a blob store. It imports no
// face: packages face and site wire those.
package app

import (
	"context"
	"log/slog"
	"net"
	"time"

	"perch/shared/access"
	"perch/shared/access/authorize"
	"perch/shared/access/oidc"
	"perch/shared/alert"
	"perch/shared/alert/channel"
	"perch/shared/alert/delivery"
	"perch/shared/archive"
	"perch/shared/ask"
	"perch/shared/base/egress"
	"perch/shared/base/settings"
	"perch/shared/catalog"
	"perch/shared/catalog/source"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/jobstatus"
	"perch/shared/knowledge"
	"perch/shared/knowledge/fixes"
	"perch/shared/sealing"
	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/index"
	"perch/shared/spend"
	"perch/shared/store/blob"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
	"perch/shared/store/vault"
	"perch/shared/trace"
	"perch/shared/trace/price"
)

// CloudBackupNotice is the BackupNotice on AWS. It leaves each write at least 7.5 seconds.
const CloudBackupNotice = 15 * time.Second

// Options is what a host supplies.
type Options struct {
	Settings settings.Settings
	Table    table.Table
	Blobs    blob.Store
	// Scrub, unless nil, rids the table's storage of what items once held. It must be cheap once it has been done.
	Scrub func(context.Context) error
	// KeyStore keeps the sealing key.
	KeyStore vault.KeyStore
	Now      func() time.Time
	Log      *slog.Logger
	// Tick is how often the host runs the frequent jobs. A gap of three ticks is
	// an outage; with zero, no gap is.
	Tick time.Duration
	// BackupNotice is how long a backup or restore waits for every instance to
	// learn of it. See snapshot.Config.
	BackupNotice time.Duration
	// Local is set on one machine, where a process outlives its requests.
	Local bool
	// CacheDir is a folder for files that can be fetched or built again.
	CacheDir string
	// Notice, unless empty, is shown above every page of the dashboard.
	Notice string
	// Resolver looks up the hosts of users' addresses. Nil means the system's.
	Resolver *net.Resolver
	// Embedder is nil to use the one that the settings name.
	Embedder embed.Embedder
	// Extract reads files in a worker process. If it is nil they are read in this one, and PDFs not at all.
	Extract knowledge.ExtractFunc
	// Mailer is nil to use the SMTP server that the settings name, if they do.
	Mailer channel.Mailer
	// Linger lets the alerts job wait for a retry, where its next run may be a minute off.
	Linger bool
}

// App is a whole Perch.
type App struct {
	Options
	// Table and Blobs take only declared kinds and make way for backups and
	// restores, unlike those in Options. Every domain must write through them.
	Table table.Table
	Blobs blob.Store

	Vault     *vault.Vault
	Access    *access.Service
	Authorize *authorize.Service
	Fleet     *fleet.Service
	Ask       *ask.Service
	Prices    *price.Service
	Traces    *trace.Service
	Alerts    *alert.Service
	Spend     *spend.Service
	Knowledge *knowledge.Service
	Fixes     *fixes.Service
	Gateway   *gateway.Service
	Catalog   *catalog.Service
	Archive   *archive.Service
	Sealing   sealing.Service
	JobStatus *jobstatus.Service

	// Provider is nil unless people sign in with one.
	Provider *oidc.Provider

	indexes *index.Store
}

// New builds the services. It touches neither the table nor the network.
func New(o Options) (*App, error) {
	guard, err := egress.New(o.Settings.AllowHosts, o.Resolver)
	if err != nil {
		return nil, err
	}
	if o.Mailer == nil && o.Settings.SMTPURL != "" {
		if o.Mailer, err = channel.NewSMTP(o.Settings.SMTPURL, o.Settings.MailFrom); err != nil {
			return nil, err
		}
	}
	if o.Embedder == nil {
		if o.Embedder, err = o.namedEmbedder(); err != nil {
			return nil, err
		}
	}
	a := &App{Options: o}
	snapshots := snapshot.New(snapshot.Config{
		Table: o.Table, Blobs: o.Blobs, Kinds: RecordKinds, Now: o.Now, Notice: o.BackupNotice,
		Conceal: func(ctx context.Context, it table.Item) (table.Item, error) { return a.Vault.Conceal(ctx, it) },
	})
	a.Blobs = RecordKinds.GuardBlobs(snapshots.Blobs())
	a.JobStatus = &jobstatus.Service{
		Table: o.Table, Now: o.Now, Log: o.Log, Started: o.Now(), PublicURL: o.Settings.PublicURL, Local: o.Local,
		Embedder: o.describeEmbedder, TryModel: o.tryModel, TryMail: o.tryMail,
	}
	a.Table = RecordKinds.GuardTable(snapshots.Table(), a.JobStatus.ReportUnknown)
	a.Vault = vault.New(vault.Config{
		Table: a.Table, Store: o.KeyStore, Given: o.Settings.SealingKeys, Kinds: RecordKinds, Upgrades: secretUpgrades, Now: o.Now, Log: o.Log,
	})
	a.Sealing = sealing.Service{Vault: a.Vault, Now: o.Now}
	a.indexes = index.New(a.Blobs, o.Embedder, o.Now, o.Log)
	a.Access = access.New(a.Table, o.Settings.AdminKey, o.Now, o.Log)
	if o.Settings.OIDC.Issuer != "" {
		a.Provider = oidc.New(o.Settings.OIDC, o.Now, o.Log)
		a.Access.UseProvider(o.Settings.OIDC.Domains)
	}
	a.Authorize = authorize.New(authorize.Config{Access: a.Access, Table: a.Table, Egress: guard.Client(), PublicURL: o.Settings.PublicURL, Now: o.Now})
	a.Prices = price.New(a.Table, o.Now)
	a.Fleet = fleet.New(a.Table, o.fleetConfig(), o.Now, o.Log)
	a.wireAsk()
	a.Traces = trace.New(trace.Config{Table: a.Table, Blobs: a.Blobs, Fleet: a.Fleet, Prices: a.Prices, Retention: o.Settings.Retention, Now: o.Now})
	a.Fleet.OnDeletion(a.Traces.EraseOp)
	a.Alerts = alert.New(a.Table, a.Vault, a.Fleet, a.Access, guard, channel.NewSender(guard.Client(), o.Mailer, o.Now),
		delivery.Config{PublicURL: o.Settings.PublicURL, Retention: o.Settings.Retention, Linger: o.Linger}, o.Now, o.Log)
	a.Spend = spend.New(a.Fleet, a.Access, o.Now)
	a.Access.OnRemoval(a.Alerts.EndRulesOf)
	a.Knowledge = knowledge.New(a.Table, a.Blobs, a.indexes, o.Now, o.Log)
	if o.Extract != nil {
		a.Knowledge.UseExtractor(o.Extract)
	}
	a.Fixes = fixes.New(a.Fleet, a.Knowledge, o.Log)
	a.wireGateway(guard)
	a.Archive = archive.New(o.Table, o.Blobs, snapshots, a.Vault, a.Access, RecordKinds, o.Now)
	a.JobStatus.Pending = []func(context.Context, string) (int, error){
		a.Knowledge.Pending,
		func(ctx context.Context, _ string) (int, error) { return a.Catalog.Pending(ctx) },
	}
	for _, job := range jobs {
		a.JobStatus.Jobs = append(a.JobStatus.Jobs, jobstatus.Job{Name: job.Name, Every: job.Every, Queues: job.Queues})
	}
	return a, nil
}

// wireAsk builds the questions, and has them end with their runs, agents and owners.
func (a *App) wireAsk() {
	a.Ask = ask.New(ask.Config{Table: a.Table, Vault: a.Vault, Access: a.Access, Fleet: a.Fleet, Retention: a.Settings.Retention, Now: a.Now, Log: a.Log})
	a.Fleet.OnTermEnd(a.Ask.WithdrawalOp)
	a.Fleet.OnDeletion(a.Ask.EraseOp)
	a.Access.AfterRemoval(a.Ask.WithdrawAllOf)
}

// wireGateway builds the gateway, and the catalog as its directory.
func (a *App) wireGateway(guard *egress.Guard) {
	timeout, limits := gateway.LambdaCallTimeout, a.Settings.Catalog
	if a.Local {
		timeout = gateway.LocalCallTimeout
	}
	a.Gateway = gateway.New(gateway.Config{
		Table: a.Table, Vault: a.Vault, Guard: guard, Access: a.Access, Fleet: a.Fleet, Ask: a.Ask, Indexes: a.indexes, WakeIndexer: knowledge.WakeIndexer,
		PublicURL: a.Settings.PublicURL, CallTimeout: timeout, HoldWait: gateway.HoldWait, Now: a.Now, Log: a.Log,
	})
	a.Catalog = catalog.New(catalog.Config{
		Table: a.Table, Vault: a.Vault, Blobs: a.Blobs, Indexes: a.indexes, Guard: guard, Sources: source.Configured(a.Settings, a.Now),
		Gateway: a.Gateway, PublicURL: a.Settings.PublicURL,
		SyncEvery: limits.SyncEvery, MinDescription: limits.MinDescription, MaxChars: limits.MaxChars, Now: a.Now, Log: a.Log,
		WakeIndexer: func(ctx context.Context) error { return a.Table.Write(ctx, knowledge.WakeIndexer(a.Now())) },
	})
	a.Gateway.UseDirectory(a.Catalog, limits)
	a.Ask.OnApproval(ask.KindServer, a.Catalog.ApproveRequested)
	a.Access.AfterRemoval(a.Gateway.EndAccountsOf)
}

func (o Options) tryMail(ctx context.Context) error {
	if o.Mailer == nil {
		return jobstatus.ErrOff
	}
	return o.Mailer.Check(ctx)
}

func (o Options) fleetConfig() fleet.Config {
	config := fleet.Config{
		StopTimeout: o.Settings.StopTimeout, Retention: o.Settings.Retention, OutageAfter: 3 * o.Tick, Kinds: RecordKinds, BilledByUnit: !o.Local,
		// With a sweep each minute, this keeps charts within five.
		RollEvery: 4*time.Minute + 30*time.Second,
	}
	if o.Local { // where writes are free
		config.RollEvery = 5 * time.Second
	}
	if o.Tick > 0 {
		config.OutageAfter = max(config.OutageAfter, 3*time.Second)
	}
	return config
}

// Close lets go of what the services hold open. The table and the blob store are the host's.
func (a *App) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	a.Gateway.Close(ctx)
	a.indexes.Close()
	if model, ok := a.Embedder.(*minilm.Model); ok {
		model.Close()
	}
}
