package trace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"perch/shared/store/blob"
)

// reader reads spans, and each section of a blob once.
type reader struct {
	details  onceEach[location, map[string]*detail]
	contents onceEach[location, contents]
}

// detail is a span or a supplement.
type detail struct {
	span       *Span
	supplement *Supplement
}

func (s *Service) newReader() *reader {
	r := &reader{}
	r.contents.load = s.readContents
	r.details.load = func(ctx context.Context, at location) (map[string]*detail, error) {
		section, err := s.readDetails(ctx, at)
		byKey := map[string]*detail{}
		for i := range section.Spans {
			byKey[section.Spans[i].ID] = &detail{span: &section.Spans[i]}
		}
		for i := range section.Supplements {
			byKey[section.Supplements[i].key()] = &detail{supplement: &section.Supplements[i]}
		}
		return byKey, err
	}
	return r
}

// sections counts those that the reader holds. No read may be under way.
func (r *reader) sections() int { return len(r.details.loaded) + len(r.contents.loaded) }

func (r *reader) list(ctx context.Context, nodes []Node, withContent bool) ([]Listed, error) {
	listed := make([]Listed, len(nodes))
	return listed, inParallel(ctx, len(nodes), func(ctx context.Context, i int) error {
		span, err := r.span(ctx, nodes[i].stored)
		if err == nil && withContent && nodes[i].HasContent {
			span.Content, err = r.content(ctx, nodes[i].stored)
		}
		listed[i] = Listed{Node: nodes[i], Span: span}
		return err
	})
}

// span returns a span with what its supplements add to its error. Once its blob is deleted, that is its outline.
func (r *reader) span(ctx context.Context, at storedSpan) (Span, error) {
	section, err := r.details.get(ctx, at.from.location)
	if errors.Is(err, blob.ErrNotFound) {
		return at.fromOutline(), nil
	} else if err != nil {
		return Span{}, err
	}
	found := section[at.ID]
	if found == nil || found.span == nil {
		return Span{}, fmt.Errorf("span %s is not in %s", at.ID, at.from.Blob)
	}
	span := *found.span
	supplements, err := r.supplements(ctx, at)
	for _, s := range supplements {
		span.Cuts = slices.Concat(span.Cuts, s.Cuts)
		if s.Error != nil && span.Error != nil {
			own := span.Error
			span.Error = &Error{Type: cmp.Or(own.Type, s.Error.Type), Message: cmp.Or(own.Message, s.Error.Message), StackTrace: cmp.Or(own.StackTrace, s.Error.StackTrace)}
		}
	}
	return span, err
}

func (at storedSpan) fromOutline() Span {
	span := Span{
		TraceID: at.traceID, ID: at.ID, ParentID: at.ParentID, Name: at.Name, Kind: at.Kind, Model: at.Model, Usage: at.Usage,
		Start: timeOf(at.Start), End: timeOf(at.end()), Source: Source{Service: at.Service},
		Cuts: []string{"Its attributes, stack trace and content are past the retention period, and have been deleted."},
	}
	if at.failed() {
		span.Error = &Error{Message: at.Failure}
	}
	return span
}

// placedSupplement is a supplement and where its content is.
type placedSupplement struct {
	*Supplement
	location location
}

// supplements returns those of a span that are still stored, in order.
func (r *reader) supplements(ctx context.Context, at storedSpan) ([]placedSupplement, error) {
	var found []placedSupplement
	for _, s := range at.supplements {
		section, err := r.details.get(ctx, s.from.location)
		if err != nil && !errors.Is(err, blob.ErrNotFound) {
			return nil, err
		}
		if d := section[s.SpanID+s.ID]; d != nil && d.supplement != nil {
			found = append(found, placedSupplement{Supplement: d.supplement, location: s.from.location})
		}
	}
	slices.SortFunc(found, func(a, b placedSupplement) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Index, b.Index), cmp.Compare(a.ID, b.ID))
	})
	return found, nil
}

// content returns a span's content, or nil. Its supplements give the input or the output that it lacks.
func (r *reader) content(ctx context.Context, at storedSpan) (*Content, error) {
	own, size, err := r.contentAt(ctx, at.from.location, at.ID)
	if err != nil {
		return nil, err
	}
	supplements, err := r.supplements(ctx, at)
	if err != nil {
		return nil, err
	}
	whole := own
	for _, s := range supplements {
		more, added, err := r.contentAt(ctx, s.location, s.key())
		if err != nil {
			return nil, err
		}
		size += added
		if size > maxContentBytes {
			rest := Part{Type: PartOther, Text: "The rest of the content is too large to show."}
			whole.Output = append(whole.Output, Message{Role: "perch", Parts: []Part{rest}})
			break
		}
		if len(own.Input) == 0 {
			whole.Input = append(whole.Input, more.Input...)
		}
		if len(own.Output) == 0 {
			whole.Output = append(whole.Output, more.Output...)
		}
		whole.Attributes = append(whole.Attributes, more.Attributes...)
	}
	switch {
	case size > 0:
		return &whole, nil
	case at.event != nil:
		return r.content(ctx, *at.event)
	}
	return nil, nil
}

// contentAt returns the content at a key and its size, which is zero if there is none.
func (r *reader) contentAt(ctx context.Context, at location, key string) (content Content, size int, err error) {
	section, err := r.contents.get(ctx, at)
	if err != nil && !errors.Is(err, blob.ErrNotFound) {
		return Content{}, 0, err
	}
	data := section[key]
	if data == nil {
		return Content{}, 0, nil
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return Content{}, 0, fmt.Errorf("decode content in %s: %w", at.Blob, err)
	}
	return content, len(data), nil
}
