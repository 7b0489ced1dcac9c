package settingspages_test

import (
	"testing"

	"perch/shared/app/apptest"
	"perch/web/webtest"
)

func TestAnAdminLooksUpSetsAndRemovesAPrice(t *testing.T) {
	p := apptest.Start(t)
	admin := webtest.SignIn(t, apptest.Must(p.Dashboard()), p.Admin)
	admin.Open("/settings/prices?model=gpt-4o-2024-08-06").Expect("#quote", "gpt-4o, from openai", "$2.50")
	page := admin.Open("/settings/prices?model=ours").Expect("#quote", "has no price")

	page.Submit("/settings/prices", "input", "1,5", "output", "2").ExpectMistake("input", "1,5", "a number of dollars")
	page = page.Submit("/settings/prices", "input", "$1.50", "output", "0").Expect("tbody", "ours", "$1.50", "$0.00", "as input")
	page = page.Follow("tbody a").Expect("#quote", "at your prices")
	page.Submit("/settings/prices", "cache_read", "0.1").Expect("tbody", "$1.50", "$0.10")
	page.Submit("/settings/prices", "cache_read", "0.2").Expect("body", "someone else changed this")

	page.Submit("/settings/prices/remove")
	admin.Open("/settings/prices?model=ours").Expect("#quote", "has no price")
}
