package dialect

import (
	"slices"
	"strconv"

	otlp "go.opentelemetry.io/proto/otlp/metrics/v1"

	"perch/shared/base/text"
	"perch/shared/fleet"
)

const metricsAdvice = "Perch reads only the token counters of Claude Code and Gemini CLI, as other metrics name no run. " +
	"Export traces to it, and set OTEL_METRICS_EXPORTER=none or send metrics elsewhere."

// ReadMetrics reads an export of metrics.
func ReadMetrics(data *otlp.MetricsData) Batch {
	e := newReader(false)
	for _, batch := range data.GetResourceMetrics() {
		from := readResource(batch.GetResource().GetAttributes())
		for _, scope := range batch.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				e.readMetric(from, scope.GetScope().GetName(), metric)
			}
		}
	}
	return e.Batch
}

// counter is a client's metric that is a sum.
type counter struct {
	client      *client
	from        *resource
	scope, name string
	cumulative  bool
	points      []*otlp.NumberDataPoint
}

func (e *reader) readMetric(from *resource, scope string, metric *otlp.Metric) {
	c := clientOf(e.newRecord(from, scope, metric.GetName(), nil))
	switch {
	case c == nil:
		e.leaveUnread(from, metric.GetName(), pointsOf(metric), metricsAdvice)
	case c.readCounter == nil:
		e.leaveOut(c, from, metric.GetName(), pointsOf(metric))
	default:
		e.understand(from)
		c.readCounter(e, counter{
			client: c, from: from, scope: scope, name: metric.GetName(), points: metric.GetSum().GetDataPoints(),
			cumulative: metric.GetSum().GetAggregationTemporality() == otlp.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE,
		})
	}
}

func pointsOf(m *otlp.Metric) int {
	return len(m.GetSum().GetDataPoints()) + len(m.GetGauge().GetDataPoints()) + len(m.GetHistogram().GetDataPoints()) +
		len(m.GetExponentialHistogram().GetDataPoints()) + len(m.GetSummary().GetDataPoints())
}

// amountOf returns a point's value, and rejects one that counts nothing.
func (e *reader) amountOf(c counter, point *otlp.NumberDataPoint) (amount float64, ok bool) {
	if point.GetFlags()&uint32(otlp.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK) != 0 {
		return 0, false
	}
	amount = point.GetAsDouble() + float64(point.GetAsInt())
	if !isAmount(amount) {
		e.reject(c.name + " must be a number from 0")
		return 0, false
	}
	return amount, true
}

// countPoint adds the usage that a point stands for. priced is that of a Count.
func (e *reader) countPoint(c counter, point *otlp.NumberDataPoint, usage fleet.Usage, priced bool) {
	if usage == (fleet.Usage{}) {
		return
	}
	r := e.newRecord(c.from, c.scope, c.name, point.GetAttributes())
	r.joinSession(c.client)
	r.span.End, r.span.Meter = timeOf(point.GetTimeUnixNano()), c.client.name+" counters"
	// A counter that begins again has a new start, and so is a new series.
	id := text.Hash(c.name, r.fingerprint(), strconv.FormatUint(point.GetStartTimeUnixNano(), 10))
	if !c.cumulative {
		id = text.Hash(id, strconv.FormatUint(point.GetTimeUnixNano(), 10))
	}
	r.count(Count{ID: id, Cumulative: c.cumulative, Model: r.peek("model"), Usage: usage, Priced: priced})
}

// splitByType returns a point's attribute "type", and a fingerprint of its other attributes.
func splitByType(point *otlp.NumberDataPoint) (pointType, others string) {
	a := appendAttributes(nil, point.GetAttributes())
	pointType = a.peek("type")
	return pointType, slices.DeleteFunc(a, func(each attribute) bool { return each.key == "type" }).fingerprint()
}
