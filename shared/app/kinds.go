package app

import (
	"slices"

	"perch/shared/access"
	"perch/shared/access/authorize"
	"perch/shared/alert"
	"perch/shared/alert/delivery"
	"perch/shared/api/otlp/otlpkinds"
	"perch/shared/archive"
	"perch/shared/ask"
	"perch/shared/catalog"
	"perch/shared/declare"
	"perch/shared/fleet"
	"perch/shared/fleet/rollup"
	"perch/shared/gateway"
	"perch/shared/gateway/account"
	"perch/shared/jobstatus"
	"perch/shared/knowledge"
	"perch/shared/search/index"
	"perch/shared/store/lease"
	"perch/shared/store/migrate"
	"perch/shared/store/once"
	"perch/shared/store/snapshot"
	"perch/shared/store/vault"
	"perch/shared/trace"
	"perch/shared/trace/price"
)

// RecordKinds is every kind of item and blob that Perch may write.
var RecordKinds = slices.Concat(
	access.RecordKinds, authorize.RecordKinds, fleet.RecordKinds, alert.RecordKinds, delivery.RecordKinds, knowledge.RecordKinds, gateway.RecordKinds, account.RecordKinds,
	catalog.RecordKinds, index.RecordKinds, otlpkinds.RecordKinds, archive.RecordKinds, snapshot.RecordKinds, migrate.RecordKinds, jobstatus.RecordKinds,
	lease.RecordKinds("indexer", "extractor", "catalog", "retention", "migration"),
	once.RecordKinds, trace.RecordKinds, price.RecordKinds, ask.RecordKinds, vault.RecordKinds, declare.RecordKinds,
)

// Migrations is the steps from format 1 to the current one. Add new ones last.
var Migrations = []migrate.Step{
	fleet.MoveStopAuthors,
	fleet.MovePruneTasks,
	migrate.ClearHistoryExpiry(RecordKinds),
	fleet.FileRuns,
	fleet.ListMissedSchedules,
	rollup.MoveAgentUsage,
	rollup.MoveRemainingUsage,
	fleet.IndexNames,
}

// secretUpgrades seals what format 1 stored in clear.
var secretUpgrades = []vault.Upgrade{alert.SealRules, gateway.SealServers, catalog.SealGrants}
