package otlp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"

	"perch/shared/fleet"
)

// claudeAgent has the sessions that no hook has told of.
const claudeAgent = "claude-code"

func isClaudeCode(resource attributes) bool {
	return strings.HasPrefix(resource.text("service.name"), claudeAgent)
}

// addUsage adds usage to the run that has the session's id, which its hooks made.
func (e *export) addUsage(resource, a attributes, report fleet.Report, m meter, key ...string) {
	session := cmp.Or(a.text("session.id"), resource.text("session.id"))
	o := originOf(session, resource)
	if session == "" && o.wrapper.RunID == "" {
		e.reject("Claude Code's telemetry needs session.id; unset OTEL_METRICS_INCLUDE_SESSION_ID")
		return
	}
	if report.Usage == (fleet.Usage{}) {
		return
	}
	o.id = cmp.Or(session, o.wrapper.RunID)
	r := e.run(o)
	r.agent = cmp.Or(resource.text("perch.agent.name"), claudeAgent)
	report.Kind, report.Model = fleet.KindUsage, a.text("model")
	e.add(r, report, m, key...)
}

// readEvents takes tokens and cost from api_request events. Tool results are left to the hooks, which tell of the same calls.
func (e *export) readEvents(data *logs.LogsData) {
	for _, batch := range data.GetResourceLogs() {
		for _, scope := range batch.GetScopeLogs() {
			for _, event := range scope.GetLogRecords() {
				e.readEvent(batch.GetResource().GetAttributes(), event)
			}
		}
	}
}

func (e *export) readEvent(resource attributes, event *logs.LogRecord) {
	n := numbers{attributes: event.GetAttributes()}
	name, prefixed := strings.CutPrefix(cmp.Or(n.text("event.name"), event.GetEventName(), event.GetBody().GetStringValue()), "claude_code.")
	if name != "api_request" || !prefixed && !isClaudeCode(resource) && n.text("session.id") == "" {
		return
	}
	usage := fleet.Usage{
		InputTokens:      int64(n.amount("input_tokens")),
		OutputTokens:     int64(n.amount("output_tokens")),
		CacheReadTokens:  int64(n.amount("cache_read_tokens")),
		CacheWriteTokens: int64(n.amount("cache_creation_tokens")),
		CostUSD:          cmp.Or(n.amount("cost_usd"), n.amount("cost_usd_micros")/1e6),
	}
	if n.bad != "" {
		e.reject(n.bad)
		return
	}
	at := cmp.Or(event.GetTimeUnixNano(), event.GetObservedTimeUnixNano())
	// Requests through Bedrock or Vertex may have no id.
	id := cmp.Or(n.text("request_id"), fingerprint(n.attributes, at))
	e.addUsage(resource, n.attributes, fleet.Report{At: timeOf(at), Usage: usage}, byEvents, "request", id)
}

// fingerprint identifies a record by all that it says.
func fingerprint(a attributes, unixNano uint64) string {
	parts := []string{strconv.FormatUint(unixNano, 10)}
	for i, pair := range a {
		parts = append(parts, pair.GetKey()+"="+a[i:i+1].text(pair.GetKey()))
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

// readMetrics takes tokens and cost from Claude Code's two counters.
func (e *export) readMetrics(data *metrics.MetricsData) {
	for _, batch := range data.GetResourceMetrics() {
		for _, scope := range batch.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				if name := metric.GetName(); name == "claude_code.token.usage" || name == "claude_code.cost.usage" {
					e.readCounter(batch.GetResource().GetAttributes(), metric)
				}
			}
		}
	}
}

func (e *export) readCounter(resource attributes, metric *metrics.Metric) {
	for _, point := range metric.GetSum().GetDataPoints() {
		a, amount := attributes(point.GetAttributes()), point.GetAsDouble()+float64(point.GetAsInt())
		var usage fleet.Usage
		tokens := map[string]*int64{"input": &usage.InputTokens, "output": &usage.OutputTokens, "cacheRead": &usage.CacheReadTokens, "cacheCreation": &usage.CacheWriteTokens}[a.text("type")]
		switch {
		case metric.GetSum().GetAggregationTemporality() == metrics.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE:
			e.reject("Perch takes Claude Code's counters as deltas; unset OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE, or export its events")
			continue
		case !isAmount(amount):
			e.reject(metric.GetName() + " must be a number from 0")
			continue
		case metric.GetName() == "claude_code.cost.usage":
			usage.CostUSD = amount
		case tokens == nil:
			e.reject("the type of claude_code.token.usage must be input, output, cacheRead or cacheCreation")
			continue
		default:
			*tokens = int64(amount)
		}
		at := point.GetTimeUnixNano()
		e.addUsage(resource, a, fleet.Report{At: timeOf(at), Usage: usage}, byMetrics, metric.GetName(), fingerprint(a, at))
	}
}
