package errorgroup

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// The parts of a message that differ from one occurrence of an error to the next.
var (
	urlPath  = regexp.MustCompile(`(://[^/\s]*)[^\s"')]*`)
	filePath = regexp.MustCompile(`(^|[\s"'(\[=<])(?:(?:[A-Za-z]:|~|\.{1,2})?[/\\][^\s"'()\[\]<>:,]+|[\pL\pN_.@-]+(?:[/\\][\pL\pN_.@-]+){2,}|[\pL\pN_.@-]+[/\\][\pL\pN_@-]+\.[\w.]*\w)`)
	idLike   = regexp.MustCompile(`[\w-]*\d[\w-]*(?:[.:,]\d\w*)*|\b[a-f]{8,}\b`)
)

// Fingerprint is the same for messages that differ only in ids, numbers and paths.
func Fingerprint(message string) string {
	text := urlPath.ReplaceAllString(message, "$1")
	text = filePath.ReplaceAllString(text, "$1<path>")
	text = idLike.ReplaceAllString(text, "<id>")
	sum := sha256.Sum256([]byte(strings.Join(strings.Fields(text), " ")))
	return hex.EncodeToString(sum[:8])
}
