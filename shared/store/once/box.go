package once

import (
	"context"
	"crypto/cipher"
	"fmt"
	"slices"
	"time"

	"perch/shared/base/seal"
	"perch/shared/store/table"
)

// partBytes leaves room in an item for its key.
const partBytes = table.MaxItemBytes - 1024

// box is the place and the cipher of one request's answer. Both follow from
// the request, and neither from the other.
type box struct {
	pk     string
	cipher cipher.AEAD
}

func boxOf(request string) box {
	return box{pk: "ONCE#" + table.Hash("answer place", request), cipher: seal.Under("answer key", request)}
}

func (b box) claimKey() table.Key { return table.Key{PK: b.pk, SK: claimSK} }

func (b box) partKey(part int) table.Key {
	return table.Key{PK: b.pk, SK: fmt.Sprintf("%s%03d", answerSK, part)}
}

// write stores the first part last, so that a reader who finds it finds them all.
func (b box) write(ctx context.Context, t table.Table, answer []byte, expires time.Time) error {
	parts := slices.Collect(slices.Chunk(b.cipher.Seal(nil, nil, answer, nil), partBytes))
	for i, part := range slices.Backward(parts) {
		if err := t.Write(ctx, table.Overwrite(table.Item{Key: b.partKey(i), Data: part, Expires: expires})); err != nil {
			return err
		}
	}
	return nil
}

// read returns nil until the whole answer is stored.
func (b box) read(ctx context.Context, t table.Table) ([]byte, error) {
	parts, err := table.Collect(table.All(ctx, t, table.Query{PK: b.pk, Prefix: answerSK}), 0)
	if err != nil || len(parts) == 0 || parts[0].Key != b.partKey(0) {
		return nil, err
	}
	var sealed []byte
	for _, part := range parts {
		sealed = append(sealed, part.Data...)
	}
	return b.cipher.Open(nil, nil, sealed, nil)
}
