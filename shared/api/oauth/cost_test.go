package oauth_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/store/table/tabletest"
)

const steadyReport = `{"agent":"worker","run_id":"one","state":"running","message":"Loaded another file."}`

// unitsPerReport sends a report at each interval for 50 minutes. A token is
// refreshed twice in that time, as `perch login` would, and that is counted.
func unitsPerReport(t testing.TB, credential string, interval time.Duration) (reads, writes float64) {
	var meter *tabletest.Meter
	c := newClient(t, func(o *app.Options) {
		meter = tabletest.NewMeter(o.Table)
		o.Table, o.BackupNotice = meter, app.CloudBackupNotice
	})
	tokens := c.connect()
	bearer := map[string]*string{"key": &c.Agent, "owned-key": &c.ada.Key, "token": &tokens.AccessToken}[credential]
	c.Do(*bearer, "POST /status", steadyReport).Expect(http.StatusOK)
	meter.Take()
	reports := int(50 * time.Minute / interval)
	for n := range reports {
		if credential == "token" && n%(reports/2) == 0 {
			tokens = c.refreshed(tokens.RefreshToken)
		}
		c.Clock.Add(interval)
		c.Do(*bearer, "POST /status", steadyReport).Expect(http.StatusOK)
	}
	used := meter.Take()
	return used.ReadUnits / float64(reports), float64(used.WriteUnits) / float64(reports)
}

// A lone slow agent is the worst case: no instance has its credential cached.
func TestAReportWithATokenCostsWithinFivePercentOfOneWithAKey(t *testing.T) {
	const readsPerWrite = 5 // by price
	reads, writes := unitsPerReport(t, "token", time.Minute)
	for _, key := range []string{"key", "owned-key"} {
		keyReads, keyWrites := unitsPerReport(t, key, time.Minute)
		if ratio := (writes + reads/readsPerWrite) / (keyWrites + keyReads/readsPerWrite); ratio > 1.05 {
			t.Errorf("%.2f read and %.2f write units, against %.2f and %.2f with the %s", reads, writes, keyReads, keyWrites, key)
		}
	}
}

// BenchmarkTokenUnits counts what a report costs with each credential.
func BenchmarkTokenUnits(b *testing.B) {
	for _, interval := range []time.Duration{3 * time.Second, time.Minute} {
		for _, credential := range []string{"key", "owned-key", "token"} {
			b.Run(interval.String()+"/"+credential, func(b *testing.B) {
				reads, writes := unitsPerReport(b, credential, interval)
				b.ReportMetric(reads, "RRU/report")
				b.ReportMetric(writes, "WRU/report")
			})
		}
	}
}

// BenchmarkTokenTime times reports with a key and with a token, in turn. They
// are a second apart, or so far apart that each reads its credential again.
func BenchmarkTokenTime(b *testing.B) {
	for _, interval := range []time.Duration{time.Second, 10 * time.Second} {
		b.Run(interval.String(), func(b *testing.B) {
			c := newClient(b)
			tokens := c.connect()
			var withKey, withToken []time.Duration
			timed := func(bearer, agent string) time.Duration {
				start := time.Now()
				c.Do(bearer, "POST /status", v1.Report{Agent: agent, RunID: agent, State: "running"}).Expect(http.StatusOK)
				return time.Since(start)
			}
			for n := range 1500 {
				if n%300 == 0 {
					tokens = c.refreshed(tokens.RefreshToken)
				}
				c.Clock.Add(interval)
				if n%2 == 0 { // neither always goes first
					withKey = append(withKey, timed(c.Agent, "keyed"))
				}
				withToken = append(withToken, timed(tokens.AccessToken, "owned"))
				if n%2 == 1 {
					withKey = append(withKey, timed(c.Agent, "keyed"))
				}
			}
			median := func(all []time.Duration) float64 {
				return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
			}
			b.ReportMetric(median(withKey), "key-p50-ms")
			b.ReportMetric(median(withToken), "token-p50-ms")
			b.ReportMetric(median(withToken)/median(withKey), "token/key")
		})
	}
}
