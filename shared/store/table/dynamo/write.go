package dynamo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"perch/shared/base/fault"
	"perch/shared/store/table"
)

// ErrUnsure means that a write lost its reply, and that the table no longer
// shows whether it took effect.
var ErrUnsure = fault.Unavailable("Perch's storage did not confirm the change; check whether it was made, or repeat it with the same Idempotency-Key")

// Write implements table.Table. One put or delete is a plain write, at half
// the price of a transaction.
//
// After a lost reply it looks for the write's own new versions before it sends
// again, and it reports a conflict only if the first attempt cannot have been
// applied: a caller answers ErrConflict by making its change once more.
func (t *Table) Write(ctx context.Context, ops ...table.Op) error {
	if err := table.CheckWrite(ops); err != nil || len(ops) == 0 {
		return err
	}
	token := rand.Text()
	unsure := false
	err := attempt(ctx, func(ctx context.Context) error {
		if unsure {
			if applied, _, err := t.inspect(ctx, ops); applied || err != nil {
				return err
			}
		}
		err := t.send(ctx, ops, token)
		unsure = unsure || (err != nil && lost(err))
		return err
	})
	switch {
	case err == nil:
		return nil
	case unsure:
		return t.resolveUnsure(ctx, ops, err)
	case conflicted(err):
		return table.ErrConflict
	default:
		return fmt.Errorf("write %v: %w", ops[0].Item.Key, err)
	}
}

// resolveUnsure decides a write that lost a reply and then ended in cause.
func (t *Table) resolveUnsure(ctx context.Context, ops []table.Op, cause error) error {
	applied, untouched, err := t.inspect(ctx, ops)
	switch {
	case applied:
		return nil
	case untouched && conflicted(cause):
		return table.ErrConflict
	default: // only the text of the causes is kept: ErrThrottled would promise that nothing was done
		return fmt.Errorf("write %v: %w (%s)", ops[0].Item.Key, ErrUnsure, errors.Join(cause, err).Error())
	}
}

// inspect reads what a write changes. It was applied if an item has the version
// that it put, and it was not if an item still has a version that it replaces.
func (t *Table) inspect(ctx context.Context, ops []table.Op) (applied, untouched bool, err error) {
	keys := make([]table.Key, len(ops))
	for i, op := range ops {
		keys[i] = op.Item.Key
	}
	items, err := t.Get(ctx, keys...)
	if err != nil {
		return false, false, err
	}
	writes := false
	for i, op := range ops {
		if op.Action == table.ActionCheck {
			continue
		}
		writes = true
		applied = applied || (op.Action == table.ActionPut && items[i].Version == op.Item.Version)
		untouched = untouched || (op.If == table.IfVersion && items[i].Version == op.Was)
	}
	return applied, untouched || !writes, nil
}

func conflicted(err error) bool {
	_, failed := errors.AsType[*types.ConditionalCheckFailedException](err)
	_, overlapped := errors.AsType[*types.TransactionConflictException](err)
	return failed || overlapped || cancelledFor(err, "ConditionalCheckFailed", "TransactionConflict")
}

func (t *Table) send(ctx context.Context, ops []table.Op, token string) (err error) {
	actions := make([]types.TransactWriteItem, len(ops))
	for i, op := range ops {
		actions[i] = t.action(op)
	}
	switch put, remove := actions[0].Put, actions[0].Delete; {
	case len(ops) == 1 && put != nil:
		_, err = t.client.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: t.name, Item: put.Item,
			ConditionExpression: put.ConditionExpression, ExpressionAttributeValues: put.ExpressionAttributeValues,
		})
	case len(ops) == 1 && remove != nil:
		_, err = t.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
			TableName: t.name, Key: remove.Key,
			ConditionExpression: remove.ConditionExpression, ExpressionAttributeValues: remove.ExpressionAttributeValues,
		})
	default:
		_, err = t.client.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: actions, ClientRequestToken: &token})
	}
	return err
}

func (t *Table) action(op table.Op) (action types.TransactWriteItem) {
	var condition *string
	var values attributes
	switch op.If {
	case table.IfAbsent:
		condition = new("attribute_not_exists(" + attrPK + ")")
	case table.IfPresent:
		condition = new("attribute_exists(" + attrPK + ")")
	case table.IfVersion:
		condition, values = new(attrVersion+" = :was"), attributes{":was": text(op.Was)}
	}
	switch op.Action {
	case table.ActionPut:
		action.Put = &types.Put{TableName: t.name, Item: encode(op.Item), ConditionExpression: condition, ExpressionAttributeValues: values}
	case table.ActionDelete:
		action.Delete = &types.Delete{TableName: t.name, Key: keyOf(op.Item.Key), ConditionExpression: condition, ExpressionAttributeValues: values}
	case table.ActionCheck:
		action.ConditionCheck = &types.ConditionCheck{TableName: t.name, Key: keyOf(op.Item.Key), ConditionExpression: condition, ExpressionAttributeValues: values}
	}
	return action
}
