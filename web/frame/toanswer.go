package frame

import (
	"net/http"

	"perch/shared/base/text"
)

// toAnswerPath is polled by every page, live or not, so that its count stays current.
const toAnswerPath = "/to-answer"

// countToAnswer is zero where there is nobody to count for. A page does not fail for want of its count.
func (r *Request) countToAnswer() int {
	if r.dashboard.toAnswer == nil || r.Role == "" {
		return 0
	}
	count, err := r.dashboard.toAnswer(r)
	if err != nil {
		r.dashboard.Log.Warn("count what there is to answer", "err", err)
	}
	return count
}

// toAnswerReply names its workspace, since the sign-in may have moved to another than the page's.
type toAnswerReply struct {
	Workspace string `json:"workspace"`
	Count     int    `json:"count"`
}

func (reply toAnswerReply) send(r *Request) error {
	writeBody(r.writer, r.Request, http.StatusOK, "application/json", text.MustJSON(reply))
	return nil
}

func (d *Dashboard) serveToAnswer(r *Request) (Reply, error) {
	count, err := d.toAnswer(r)
	return toAnswerReply{Workspace: r.Workspace, Count: count}, err
}
