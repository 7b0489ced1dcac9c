package otlp

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"perch/shared/base/fault"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
	// maxBody bounds an export once it is inflated.
	maxBody  = 16 << 20
	maxDepth = 100
)

// exchange is one export and its reply, which has the same encoding.
type exchange struct {
	w         http.ResponseWriter
	r         *http.Request
	mediaType string
}

func newExchange(w http.ResponseWriter, r *http.Request) exchange {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return exchange{w, r, mediaType}
}

// unsupported says why the body cannot be read at all, or "".
func (x exchange) unsupported() string {
	if x.mediaType != protobufType && x.mediaType != jsonType {
		return "Content-Type must be " + protobufType + " or " + jsonType + "; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
	}
	switch strings.ToLower(x.r.Header.Get("Content-Encoding")) {
	case "", "identity", "gzip":
		return ""
	}
	return "Content-Encoding must be gzip, or absent"
}

// decode reads the body into one of OTLP's Data messages. They have the wire
// form of the collector's requests, whose package would bring in gRPC.
func (x exchange) decode(into proto.Message) error {
	var body io.Reader = x.r.Body
	if strings.EqualFold(x.r.Header.Get("Content-Encoding"), "gzip") {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return fault.Invalid("body", "the body is not gzip, as Content-Encoding says: %v", err)
		}
	}
	data, err := io.ReadAll(io.LimitReader(body, maxBody+1))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || len(data) > maxBody {
		return fault.TooLarge("body", "the export is too large; the limit is %d MiB once inflated. Export smaller batches", maxBody>>20)
	}
	switch {
	case err != nil:
	case x.mediaType == jsonType:
		if err := new(census).countJSON(data); err != nil {
			return err
		}
		mendJSON(data)
		err = protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}.Unmarshal(data, into)
	default:
		if err := new(census).countProtobuf(data, into.ProtoReflect().Descriptor(), 0); err != nil {
			return err
		}
		err = proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}.Unmarshal(data, into)
	}
	if err != nil {
		return fault.Invalid("body", "the body is not an OTLP export of this kind in %s: %.300v", x.mediaType, err)
	}
	return nil
}

// accept answers with an Export…ServiceResponse. countName is the JSON name of its
// count of rejected items. A reason with none rejected is a warning.
func (x exchange) accept(rejected int, reason, countName string) {
	if reason == "" {
		x.reply(http.StatusOK, struct{}{}, nil)
		return
	}
	inner := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(rejected))
	inner = appendField(inner, 2, reason)
	x.reply(http.StatusOK, map[string]any{"partialSuccess": map[string]any{countName: rejected, "errorMessage": reason}}, appendField(nil, 1, string(inner)))
}

// refuse answers with a google.rpc.Status.
func (x exchange) refuse(status int, message string) {
	message = strings.ToValidUTF8(message, "\uFFFD")
	x.reply(status, map[string]string{"message": message}, appendField(nil, 2, message))
}

func appendField(message []byte, number protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), value)
}

func (x exchange) reply(status int, asJSON any, asProtobuf []byte) {
	contentType, body := protobufType, asProtobuf
	if x.mediaType != protobufType {
		contentType = jsonType
		body, _ = json.Marshal(asJSON) // strings and numbers always encode
	}
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // an exporter that has gone will send again
}
