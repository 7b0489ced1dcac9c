//go:build integration

package web_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"perch/web/webtest"
)

func TestIntegrationRunsWithLongIDsAreToldApartOnAPhone(t *testing.T) {
	s := newSite(t)
	const stem = "github-actions-nightly-build-of-the-main-branch-on-20270102-in-the-european-region-shard-"
	var id string
	for i := range 12 {
		id = s.report("pool", fmt.Sprint(stem, i), webtest.Failure("Disk is full", ""))
	}
	s.RunJobs()
	b := openTab(t, s.URL)
	b.signIn(s.Admin)
	run(b, chromedp.EmulateViewport(360, 740))

	// An id is whole if it ends in its number, and no element around it hides any overflow.
	const wholeIDs = `[...document.querySelectorAll(".run-id")].map(id => {
		const clipped = id.closest(".clip");
		return /shard-\d+$/.test(id.textContent) && !(clipped && clipped.scrollHeight > clipped.clientHeight);
	})`
	for _, path := range []string{"/", "/activity", "/agents/" + id + "?tab=runs", "/agents/" + id} {
		b.open(path)
		if !eval[bool](b, `(whole => whole.length > 0 && whole.every(Boolean))(`+wholeIDs+`)`) {
			t.Errorf("%s cuts a run's id", path)
		}
	}
	if height := eval[int](b, `document.querySelector("#others > header").offsetHeight`); height > 120 {
		t.Errorf("the heading of the other runs is squeezed to a height of %d px", height)
	}
}
