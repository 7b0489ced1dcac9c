package otlp

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"perch/shared/base/fault"
	"perch/shared/base/text"
)

// An empty span is two bytes of protobuf, and hundreds once decoded, so an
// export is counted first. The limits admit a collector's default batch of
// 8,192 spans, with 30 attributes each.
const (
	// maxRecords counts spans, log records and metrics, with their resources and scopes.
	maxRecords = 50_000
	// maxMessages also counts what records hold. An attribute is two.
	maxMessages = 520_000
	// maxValues also counts each text and number, and in JSON each name.
	maxValues = 2_000_000

	// recordDepth is how many messages are around a record.
	recordDepth = 3
)

// census counts the parts of an export.
type census struct{ records, messages, values, deepest int }

func (c *census) addMessage(depth int) {
	c.messages++
	c.deepest = max(c.deepest, depth)
	if depth <= recordDepth {
		c.records++
	}
}

func (c *census) check() error {
	const advice = "Export smaller batches"
	switch {
	case c.records > maxRecords:
		return fault.TooLarge("body", "the export has too many spans, log records or metrics; the limit is %d. %s", maxRecords, advice)
	case c.messages > maxMessages:
		return fault.TooLarge("body", "the export has too many attributes, events and data points; the limit is %d, of which an attribute takes two. %s", maxMessages, advice)
	case c.values > maxValues:
		return fault.TooLarge("body", "the export has too many values; the limit is %d. %s", maxValues, advice)
	case c.deepest >= maxDepth:
		return fault.Invalid("body", "the export is nested too deeply; the limit is %d levels", maxDepth)
	}
	return nil
}

func (c *census) countJSON(data []byte) error {
	for first, depth := range text.JSONTokens(data) {
		c.values++
		c.deepest = max(c.deepest, depth/2) // a message is an object, in a list of them
		if first == '{' {
			c.addMessage(depth / 2)
		}
		if err := c.check(); err != nil {
			return err
		}
	}
	return nil
}

// countProtobuf stops at what is malformed, which the decoder then refuses.
func (c *census) countProtobuf(data []byte, message protoreflect.MessageDescriptor, depth int) error {
	for len(data) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return nil
		}
		data = data[tagSize:]
		size := protowire.ConsumeFieldValue(number, wireType, data)
		if size < 0 {
			return nil
		}
		c.values++
		if field := message.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(data)
			if err := c.countField(content, field, depth+1); err != nil {
				return err
			}
		}
		if err := c.check(); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

func (c *census) countField(content []byte, field protoreflect.FieldDescriptor, depth int) error {
	switch {
	case field.Kind() == protoreflect.StringKind:
		mendUTF8(content) // here, as no other pass knows where the texts are
	case field.IsPacked(): // a number may be one byte
		c.values += len(content)
	case field.Message() != nil:
		c.addMessage(depth)
		if err := c.check(); err != nil {
			return err
		}
		return c.countProtobuf(content, field.Message(), depth)
	}
	return nil
}
