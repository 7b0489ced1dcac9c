package errorgroup

import (
	"strconv"
	"testing"
)

func TestAFingerprintIgnoresIDsNumbersAndPathsAndNothingElse(t *testing.T) {
	groups := [][]string{
		{"job 7f3e2b1c-0a9d-4c55-8e21-5b6f0c9d1a2e timed out after 30s", "job deadbeef-cafe-4abc-abcd-abcdefabcdef timed out  after 1.5s"},
		{"job 12 was refused after 30s", "job req_9aBc was refused after 2m10s"},
		{"open /tmp/a/b.csv: no such file", `open C:\data\c.csv: no such file`, "open ./x: no such file", "open data/données.csv: no such file"},
		{"open /tmp/a/b.csv: permission denied"},
		{"GET https://api.example.com/users/ana?x=y failed", "GET https://api.example.com/orders failed"},
		{"GET https://db.example.com/users failed"},
		{"dial 10.1.2.3:5432 at 2027-01-04T09:00:00Z", "dial 10.9.9.9:80 at 2027-02-11T17:30:59.123Z"},
		{"KeyError: 'name'"}, {"KeyError: 'price'"},
		{"read/write failed"}, {"input/output failed"},
		{"任务 12 失败", "任务 345 失败"}, {"任务 12 超时"},
	}
	seen := map[string]string{}
	for _, group := range groups {
		first := Fingerprint(group[0])
		if other, taken := seen[first]; taken {
			t.Errorf("%q is grouped with %q", group[0], other)
		}
		seen[first] = group[0]
		for _, message := range group[1:] {
			if Fingerprint(message) != first {
				t.Errorf("%q is not grouped with %q", message, group[0])
			}
		}
	}
}

func FuzzFingerprint(f *testing.F) {
	f.Add("open /tmp/a: failed at", uint32(12))
	f.Add("https://\xff\\ C:", uint32(0))
	f.Fuzz(func(t *testing.T, message string, n uint32) {
		if Fingerprint(message+" "+strconv.Itoa(int(n))) != Fingerprint(message+" 1") {
			t.Errorf("the number after %q changes its fingerprint", message)
		}
	})
}
