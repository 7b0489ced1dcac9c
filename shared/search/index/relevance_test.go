package index_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"perch/shared/search/embed"
	"perch/shared/search/embed/embedtest"
	"perch/shared/search/index"
)

// narrow is a model whose vectors all point much the same way, as those of many do.
type narrow struct{ embedtest.Fake }

func (m *narrow) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors, err := m.Fake.Embed(ctx, texts)
	for _, v := range vectors {
		for i := range v {
			v[i] += 0.1
		}
		embed.Normalize(v)
	}
	return vectors, err
}

func (in instance) putHandbook() {
	in.put(
		doc("billing", 1, "invoices are kept ten years"), doc("cars", 1, "company car rules"),
		doc("errors", 1, "clients beyond their quota get status 429 plus one header saying when they may retry again later"),
	)
	in.markWhole()
}

func (in instance) expectRelevance(text string, want index.Relevance) {
	in.Helper()
	result := in.search(index.Query{Text: text})
	if result.Relevance() != want || (len(result.Hits) == 0) != (want == index.Irrelevant) {
		in.Errorf("%q has relevance %d with %d hits, want %d", text, result.Relevance(), len(result.Hits), want)
	}
}

func TestNothingIsRelevantToAnUnrelatedQueryWithAnyModel(t *testing.T) {
	synonyms := map[string]string{"automobile": "car"}
	for name, model := range map[string]embed.Embedder{
		"wide": &embedtest.Fake{Synonyms: synonyms}, "narrow": &narrow{embedtest.Fake{Synonyms: synonyms}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newWorld(t).start(model)
			in.putHandbook()
			in.expectRelevance("boiling eggs", index.Irrelevant)
			in.expectRelevance("automobile", index.Relevant)
			in.expectRelevance("429", index.Relevant)
			in.expectRelevance("please explain this strange number 429, since nobody here knows its meaning or origin", index.Weak)
			if hits := in.search(index.Query{Text: "boiling eggs", KeepIrrelevant: true}).Hits; len(hits) != 3 || hits[0].Score > 0.2 {
				t.Errorf("the nearest to an unrelated query are %+v", hits)
			}
			in.expect(index.Query{Text: "company automobile", MinLikeness: 0.5}, "cars")
		})
	}
}

func TestKeywordsAloneSayHowWellTheyMatch(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.putHandbook()
	in.expectRelevance("boiling eggs", index.Irrelevant)
	in.expectRelevance("rules of chess castling", index.Weak)
	in.expectRelevance("how long are invoices kept", index.Relevant)
}

func TestAChunkThatAwaitsItsVectorIsJudgedByItsWords(t *testing.T) {
	in := newWorld(t).start(&embedtest.Fake{})
	in.putHandbook()
	_, err := in.Put(t.Context(), []index.Doc{doc("new", 1, "eggs boil in six minutes")}, 0)
	in.must(err)
	in.expect(index.Query{Text: "free range eggs from happy hens"}, "new")
	in.expectRelevance("chess castling", index.Irrelevant)
	if notice := in.search(index.Query{Text: "chess castling"}).Notice; !strings.Contains(notice, "1 of 4 chunks") {
		t.Errorf("the notice is %q", notice)
	}
}

func TestTheBestHitLeadsToOthersLikeIt(t *testing.T) {
	in := newWorld(t).start(&embedtest.Fake{})
	docs := []index.Doc{doc("best", 1, "undo release: shipit rollback restores previous image"), doc("like it", 1, "shipit rollback restores previous image")}
	for i := range 20 {
		docs = append(docs, doc(fmt.Sprint(i), 1, fmt.Sprintf("other%d matter%d", i, i)))
	}
	in.put(docs...)
	in.expect(index.Query{Text: "undo release", Limit: 2}, "best", "like it")
}

func TestAPassageLiftsTheNextOneOnlyInARunningText(t *testing.T) {
	in := newWorld(t).start(embed.None{})
	in.put(doc("a", 1, "restore, and some other words"), doc("b", 1, "restore nightly backups", "restore, and a few other words"))
	const question = "restore nightly backups after disaster strikes"
	in.expect(index.Query{Text: question}, "b", "a", "b")
	in.expect(index.Query{Text: question, Prose: true}, "b", "b", "a")
}
