// Package otlpkinds declares what package otlp stores. It stands apart because
// every program knows every record kind, and only the intake needs protobuf.
package otlpkinds

import "perch/shared/store/kind"

// RecordKinds is what package otlp stores.
var RecordKinds = kind.Declare("otlp", kind.List{
	{Name: "counter", PK: "{ws}#COUNTER#{hash}", SK: "TOTAL", Retention: kind.Temporary},
})
