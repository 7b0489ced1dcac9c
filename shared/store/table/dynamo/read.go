package dynamo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"perch/shared/store/table"
)

const (
	batchKeys       = 100
	parallelBatches = 8
)

// Get implements table.Table.
func (t *Table) Get(ctx context.Context, keys ...table.Key) ([]table.Item, error) {
	found := make(map[table.Key]table.Item, len(keys))
	for _, key := range keys {
		if key.Valid() {
			found[key] = table.Item{}
		}
	}
	var mu sync.Mutex
	var batches errgroup.Group
	batches.SetLimit(parallelBatches)
	for batch := range slices.Chunk(slices.Collect(maps.Keys(found)), batchKeys) {
		batches.Go(func() error {
			items, err := t.getBatch(ctx, batch)
			mu.Lock()
			defer mu.Unlock()
			for _, it := range items {
				found[it.Key] = it
			}
			return err
		})
	}
	if err := batches.Wait(); err != nil {
		return nil, fmt.Errorf("get %d items: %w", len(keys), err)
	}
	items := make([]table.Item, len(keys))
	for i, key := range keys {
		items[i] = found[key]
		items[i].Key = key
	}
	return items, nil
}

// getBatch returns the items that exist.
func (t *Table) getBatch(ctx context.Context, keys []table.Key) ([]table.Item, error) {
	var left, rows []map[string]types.AttributeValue
	for _, key := range keys {
		left = append(left, keyOf(key))
	}
	for len(left) > 0 {
		err := attempt(ctx, func(ctx context.Context) error {
			out, err := t.client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
				RequestItems: map[string]types.KeysAndAttributes{*t.name: {Keys: left, ConsistentRead: new(true)}},
			})
			if err != nil {
				return err
			}
			asked := len(left)
			rows, left = append(rows, out.Responses[*t.name]...), out.UnprocessedKeys[*t.name].Keys
			if len(left) == asked {
				return errAgain
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return decodeAll(rows)
}

func decodeAll(rows []map[string]types.AttributeValue) (items []table.Item, err error) {
	items = make([]table.Item, len(rows))
	for i, row := range rows {
		if items[i], err = decode(row); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Query implements table.Table.
func (t *Table) Query(ctx context.Context, q table.Query) (page table.Page, err error) {
	lo, hi, err := q.Bounds()
	if err != nil {
		return page, err
	}
	start, err := startKey(q, lo, hi)
	if err != nil || lo > hi || !(table.Key{PK: q.PK, SK: table.Last}).Valid() {
		return page, err
	}
	index := indexes[q.Index]
	in := &dynamodb.QueryInput{
		TableName:                 t.name,
		IndexName:                 index.name,
		KeyConditionExpression:    new(index.pk + " = :pk AND " + index.sk + " <= :hi"),
		ExpressionAttributeValues: attributes{":pk": text(q.PK), ":hi": text(hi)},
		ExclusiveStartKey:         start,
		ConsistentRead:            new(q.Index == table.Primary),
		ScanIndexForward:          new(!q.Reverse),
	}
	if lo != "" { // DynamoDB refuses an empty bound
		in.KeyConditionExpression = new(index.pk + " = :pk AND " + index.sk + " BETWEEN :lo AND :hi")
		in.ExpressionAttributeValues[":lo"] = text(lo)
	}
	if q.Limit > 0 {
		in.Limit = new(int32(min(q.Limit, table.MaxPageBytes)))
	}
	err = attempt(ctx, func(ctx context.Context) error {
		out, err := t.client.Query(ctx, in)
		if err != nil {
			return err
		}
		if last := attributes(out.LastEvaluatedKey); len(last) > 0 {
			page.Next = table.Cursor(last.text(index.sk), last.text(attrPK), last.text(attrSK))
		}
		page.Items, err = decodeAll(out.Items)
		return err
	})
	if err != nil {
		return table.Page{}, fmt.Errorf("query %s: %w", q.PK, err)
	}
	return page, nil
}

// startKey reads a query's cursor. The partition always comes from the query,
// so no cursor leads out of it.
func startKey(q table.Query, lo, hi string) (attributes, error) {
	if q.Cursor == "" {
		return nil, nil
	}
	parts, err := table.ParseCursor(q.Cursor, 3)
	if err != nil {
		return nil, err
	}
	entry, item := table.Key{PK: q.PK, SK: parts[0]}, table.Key{PK: parts[1], SK: parts[2]}
	if !entry.Valid() || !item.Valid() || entry.SK < lo || entry.SK > hi {
		return nil, table.ErrCursor
	}
	start := keyOf(item)
	start.setKey(q.Index, entry)
	return start, nil
}

// Scan implements table.Table.
func (t *Table) Scan(ctx context.Context, cursor string) (page table.Page, err error) {
	in := &dynamodb.ScanInput{TableName: t.name, ConsistentRead: new(true)}
	if cursor != "" {
		parts, err := table.ParseCursor(cursor, 2)
		if err != nil {
			return page, err
		}
		in.ExclusiveStartKey = keyOf(table.Key{PK: parts[0], SK: parts[1]})
	}
	err = attempt(ctx, func(ctx context.Context) error {
		out, err := t.client.Scan(ctx, in)
		if err != nil {
			return err
		}
		if last := attributes(out.LastEvaluatedKey); len(last) > 0 {
			page.Next = table.Cursor(last.text(attrPK), last.text(attrSK))
		}
		page.Items, err = decodeAll(out.Items)
		return err
	})
	if err != nil {
		return table.Page{}, fmt.Errorf("scan: %w", err)
	}
	page.Items = slices.DeleteFunc(page.Items, func(it table.Item) bool { return it.Key == formatKey })
	return page, nil
}
