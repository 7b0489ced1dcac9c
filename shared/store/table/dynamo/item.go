package dynamo

import (
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"perch/shared/store/table"
)

// Attribute names have at most three bytes, as table.Item.Size counts on.
const (
	attrPK      = "pk"
	attrSK      = "sk"
	attrVersion = "ver"
	attrData    = "dat"
	attrExpires = "exp"
	// attrWake holds the queue of an item that was put with Wake. The stream's
	// filter in template.yaml passes only such items.
	attrWake = "wak"
)

var indexes = [...]struct {
	name   *string
	pk, sk string
}{
	table.Primary: {nil, attrPK, attrSK},
	table.ByA:     {new("ByA"), "apk", "ask"},
	table.ByB:     {new("ByB"), "bpk", "bsk"},
	table.ByC:     {new("ByC"), "cpk", "csk"},
	table.ByDue:   {new("ByDue"), "dpk", "dsk"},
}

type attributes map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func (a attributes) text(name string) string {
	if value, ok := a[name].(*types.AttributeValueMemberS); ok {
		return value.Value
	}
	return ""
}

func (a attributes) key(index table.Index) table.Key {
	return table.Key{PK: a.text(indexes[index].pk), SK: a.text(indexes[index].sk)}
}

func (a attributes) setKey(index table.Index, key table.Key) {
	a[indexes[index].pk], a[indexes[index].sk] = text(key.PK), text(key.SK)
}

func keyOf(key table.Key) attributes { return attributes{attrPK: text(key.PK), attrSK: text(key.SK)} }

func encode(it table.Item) attributes {
	a := attributes{attrVersion: text(it.Version)}
	for index := table.Primary; index <= table.ByDue; index++ {
		if key := it.KeyIn(index); key != (table.Key{}) {
			a.setKey(index, key)
		}
	}
	if len(it.Data) > 0 {
		a[attrData] = &types.AttributeValueMemberB{Value: it.Data}
	}
	if it.Due.Wake {
		a[attrWake] = text(it.Due.Queue)
	}
	if !it.Expires.IsZero() {
		a[attrExpires] = &types.AttributeValueMemberN{Value: strconv.FormatInt(it.Expires.Unix(), 10)}
	}
	return a
}

func decode(a attributes) (it table.Item, err error) {
	it = table.Item{Key: a.key(table.Primary), Version: a.text(attrVersion), A: a.key(table.ByA), B: a.key(table.ByB), C: a.key(table.ByC)}
	if data, ok := a[attrData].(*types.AttributeValueMemberB); ok {
		it.Data = data.Value
	}
	if expires, ok := a[attrExpires].(*types.AttributeValueMemberN); ok {
		seconds, err := strconv.ParseInt(expires.Value, 10, 64)
		if err != nil {
			return it, fmt.Errorf("read expiry of %v: %w", it.Key, err)
		}
		it.Expires = time.Unix(seconds, 0).UTC()
	}
	it.Due, err = table.ParseDue(a.key(table.ByDue))
	return it, err
}

// Woken returns the key and the queue of the item in a stream record. The
// queue is empty unless the item was put with Wake.
func Woken(record events.DynamoDBEventRecord) (key table.Key, queue string) {
	image := record.Change.NewImage
	if wake, ok := image[attrWake]; ok {
		return table.Key{PK: image[attrPK].String(), SK: image[attrSK].String()}, wake.String()
	}
	return table.Key{}, ""
}
