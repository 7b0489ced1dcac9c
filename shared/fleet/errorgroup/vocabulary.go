package errorgroup

import "strings"

// The words that say what a number beside them is. All but calendarWords are in lower case.
var (
	// codeNouns are always followed by a code.
	codeNouns = setOf(`code status errno signal sig exit http https sqlstate rc ora hresult
		exitcode returncode retcode errcode errorcode statuscode winerror`)
	// codeLeads are followed by a code, or by a count.
	codeLeads = setOf(`error err exited returned with httperror curl`)
	// clauseStarts follow a number that counts nothing.
	clauseStarts = setOf(`after and at because but during for from in on when while`)
	// statusLeads are followed by an HTTP status, or by a count.
	statusLeads = setOf(`got gave received responded response replied answered said a`)
	// statusFollowers follow an HTTP status.
	statusFollowers = setOf(`error client server response status from for on when while`)

	// idNouns are followed by an id or an index.
	idNouns = setOf(`id uuid guid pid tid uid ref job task run request req session trace span transaction txn
		user customer account tenant order invoice ticket issue pr payment message msg event item record entry
		row line column col offset position index page doc document file chunk block batch part
		worker thread process goroutine pod container replica instance runner shard partition slot
		attempt try retry step iteration epoch build commit revision test`)
	// countLeads are followed by a count, and countFollowers follow one.
	countLeads     = setOf(`count total size length len limit max min of after than to at in expected processed took`)
	countFollowers = setOf(`of out more other left remaining failed passed skipped pending missing invalid`)

	// units belong to the number before them.
	units = setOf(`ns us ms s sec secs second seconds millisecond milliseconds m min mins minute minutes
		h hr hrs hour hours d day days week weeks b byte bytes k kb kib mb mib mi g gb gib gi tb tib x st nd rd th
		am pm z utc gmt bst cet cest eet eest ist jst est edt cst cdt mst mdt pst pdt aest aedt`)

	calendarWords = setOf(`Mon Tue Wed Thu Fri Sat Sun Monday Tuesday Wednesday Thursday Friday Saturday Sunday
		Jan Feb Mar Apr May Jun Jul Aug Sep Sept Oct Nov Dec
		January February March April June July August September October November December`)

	methods = setOf(`get head post put patch delete options url route endpoint`)

	// consonantPairs are those that words and their compounds often have. Random letters often have others.
	consonantPairs = setOf(`bb bc bd bj bl bm bp br bs bt cc ch ck cl cp cr cs ct db dc dd df dg dh dl dm dn dp dr ds dt dw
		ff fl fr fs ft gg gh gl gm gn gr gs gt hl hm hn hr hs ht js kl kn ks lb lc ld lf lg lk ll lm lp ls lt lv
		mb md ml mm mn mp ms nb nc nd nf ng nh nj nk nl nm nn np nr ns nt nv pd pg ph pl pp pr ps pt ql
		rb rc rd rf rg rk rl rm rn rp rr rs rt rv rw sb sc sd sf sh sk sl sm sn sp sq sr ss st sv sw
		tb tc td tf th tl tm tn tp tr ts tt tw wh wl wn wr ws xc xm xp xt zz`)
)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
