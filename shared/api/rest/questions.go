package rest

import (
	"cmp"
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/ask"
)

type questionRoutes struct {
	ask       *ask.Service
	publicURL string
}

// QuestionRoutes ask, list, answer and withdraw questions.
func QuestionRoutes(questions *ask.Service, publicURL string) []Route {
	q := questionRoutes{ask: questions, publicURL: publicURL}
	return []Route{
		route(Spec{Pattern: "POST /questions", Need: access.Report, Summary: "Ask a person a question; a repeat is the same one", Status: http.StatusCreated}, q.create),
		route(Spec{Pattern: "POST /prompts", Need: access.Report, Summary: "Put a coding client's permission prompt or question to its run's owner", Status: http.StatusCreated}, q.prompt),
		route(Spec{Pattern: "GET /questions", Need: access.Read, Summary: "List questions and requests for approval, newest first"}, q.list),
		route(Spec{Pattern: "GET /questions/{id}", Need: access.Read, Summary: "Read a question, or wait for its answer"}, q.get),
		route(Spec{Pattern: "POST /questions/{id}/answer", Need: access.Act, Summary: "Answer a question, or approve or deny a request"}, q.answer),
		route(Spec{Pattern: "DELETE /questions/{id}", Need: access.Report, Summary: "Withdraw a pending question"}, q.withdraw),
	}
}

// OfQuestion is the path of one question.
type OfQuestion struct {
	ID string `path:"id"`
}

func (r questionRoutes) wire(q ask.Question) v1.Question { return translate.Question(q, r.publicURL) }

func (r questionRoutes) create(ctx context.Context, c access.Principal, in *struct {
	RunHeaders
	Body v1.NewQuestion
}) (*reply[v1.Question], error) {
	request, err := translate.QuestionRequest(in.Body)
	if err != nil {
		return nil, err
	}
	wait, err := translate.Wait(*cmp.Or(in.Body.WaitSeconds, new(0)))
	if err != nil {
		return nil, err
	}
	q, err := r.ask.Ask(ctx, c, in.sender(), request, wait)
	return answer(r.wire(q), err)
}

func (r questionRoutes) list(ctx context.Context, c access.Principal, in *struct {
	Paging
	Status  string `query:"status" doc:"pending, answered, expired or withdrawn"`
	AgentID string `query:"agent_id"`
	RunID   string `query:"run_id"`
}) (*list[v1.Question], error) {
	questions, err := r.ask.List(ctx, c, ask.Filter{Status: ask.Status(in.Status), AgentID: in.AgentID, RunID: in.RunID}, in.page())
	return listOf(&in.Paging, questions, r.wire), err
}

func (r questionRoutes) get(ctx context.Context, c access.Principal, in *struct {
	OfQuestion
	WaitSeconds int  `query:"wait_seconds" doc:"How long to wait for the answer, at most 20. The reply then has no details"`
	Reveal      bool `query:"reveal" doc:"Leave the secrets in the details unmasked"`
	Page        int  `query:"page" doc:"The page of the details, from 1"`
}) (*reply[v1.Question], error) {
	wait, err := translate.Wait(in.WaitSeconds)
	if err != nil {
		return nil, err
	}
	q, err := r.ask.Wait(ctx, c, in.ID, wait)
	out := r.wire(q)
	if err != nil || wait > 0 || q.Status != ask.Pending || !q.HasPayload() || r.ask.MayAnswer(ctx, c, q) != nil {
		return answer(out, err)
	}
	details, err := r.ask.Details(ctx, c, q, cmp.Or(in.Page, 1), in.Reveal)
	out.Details = new(v1.QuestionDetails(details))
	return answer(out, err)
}

func (r questionRoutes) answer(ctx context.Context, c access.Principal, in *struct {
	OfQuestion
	Body v1.Answer
}) (*reply[v1.Question], error) {
	q, err := r.ask.Answer(ctx, c, in.ID, ask.Reply(in.Body))
	return answer(r.wire(q), err)
}

func (r questionRoutes) withdraw(ctx context.Context, c access.Principal, in *struct {
	OfQuestion
	Reason string `query:"reason" doc:"Finishes the sentence: It was withdrawn, because"`
}) (*reply[v1.Question], error) {
	q, err := r.ask.Withdraw(ctx, c, in.ID, in.Reason)
	return answer(r.wire(q), err)
}
