package vocab

import "time"

// LoginClientID is the OAuth client id of `perch login`, which every Perch knows.
const LoginClientID = "perch"

// WarnOfLapse is how long before its tokens lapse a client starts to say so.
const WarnOfLapse = 7 * 24 * time.Hour

// HowToSendKey ends every refusal of a request without a valid key.
const HowToSendKey = `Send a Perch API key in the header "Authorization: Bearer <key>" or "X-API-Key: <key>". ` +
	`A person can instead sign in with their client's OAuth, or with "perch login".`
