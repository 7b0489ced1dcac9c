package redact

import "strings"

// sense is what a name says of its value.
type sense int

// The senses, from the weakest.
const (
	ordinary sense = iota
	// inQuery names hold a secret only in a URL's query: sig, code.
	inQuery
	// anyKey is the word key alone, which mostly names an entry.
	anyKey
	// perhaps names hold a secret if the value looks generated: STRIPE_KEY, auth.
	perhaps
	// bareWord names have other meanings in prose: token, secret, pass.
	bareWord
	// credential names hold a secret: api_key, CLIENT_SECRET.
	credential
	// password names hold one that a person chose, so it may be any word or number.
	password
	authorization
	cookie
)

// Each list has a space around every entry.
const (
	// secretKeys, before "key", make it a secret.
	secretKeys = " access account admin api app application auth client consumer crypto decryption deploy enc encryption functions hmac " +
		"jwt licence license master priv private sealing secret service session shared sign signing ssh storage subscription webhook "
	// otherKeys, before "key", make it no secret.
	otherKeys = " cache dedup dedupe foreign group hash host idempotency index issue lock lookup map object partition primary project " +
		"pub public publishable range row sort unique "
	// otherTokens, before "token", make it a unit of text or a place in a list.
	otherTokens = " bos cancel cancellation cls completion continuation eos first idempotency input last mask max min next num output " +
		"pad page pagination per prompt sep stop sync total unk "
	// otherPasses, before "pass", make it a step or a result.
	otherPasses = " all backward band by compiler did first forward high last low multi must num one per render second should single test tests total two "
	// denials, before any of the names, make it a switch.
	denials = " allow ask has hide is no require show skip use "
	// sameValue, after a secret's name, is still that secret.
	sameValue = " b base confirm confirmation data dev hash hex key live new old plain plaintext prod production raw staging str string test text value "
	// aboutValue, after a secret's name, is a fact about it.
	aboutValue = " address age algorithm arn at count created dir endpoint env expiration expires expiry field file fingerprint format header " +
		"id ids len length limit method mode name names path policy prefix ref size stdin ttl type uri url usage version "
)

// senseOf reads a name in any convention, such as X-Api-Key, dbPassword or SECRET_KEY_BASE.
func senseOf(name string) sense {
	if len(name) < 2 || len(name) > 128 || !hinted(name) {
		return ordinary
	}
	result, before := ordinary, ""
	for part, rest := nextPart(name); part != ""; part, rest = nextPart(rest) {
		if own, names := senseOfPart(strings.ToLower(part), before); names {
			result = own
			if listed(before, denials) {
				result = ordinary
			}
		} else if result != ordinary {
			result = result.followedBy(part)
		}
		before = part
	}
	return result
}

func (s sense) followedBy(part string) sense {
	switch {
	case listed(part, aboutValue) || s < perhaps:
		return ordinary
	case isDigit(part[0]) || listed(part, sameValue):
		return s
	}
	return perhaps
}

// senseOfPart returns the sense of a name that ends in a part, if that is one of the words that name secrets.
func senseOfPart(part, before string) (s sense, names bool) {
	singular := strings.TrimSuffix(part, "s")
	switch {
	case strings.HasSuffix(singular, "password"), strings.HasSuffix(part, "passwd"), part == "passphrase", part == "passcode", part == "pwd",
		strings.HasSuffix(part, "pass") && listed(strings.TrimSuffix(part, "pass"), " admin db key pg require root ssh store user "):
		return password, true
	case part == "pass" || part == "pw":
		return qualified(before, otherPasses, password), true
	case part == "tokens":
		if listed(before, " access api auth refresh ") {
			return credential, true
		}
		return min(qualified(before, otherTokens, perhaps), perhaps), true
	case part == "token", singular == "secret":
		return qualified(before, otherTokens, credential), true
	case strings.HasSuffix(part, "token"), strings.HasSuffix(part, "secret"), singular == "credential", part == "creds", part == "psk",
		strings.HasSuffix(singular, "key") && listed(strings.TrimSuffix(singular, "key"), secretKeys):
		return credential, true
	case singular == "key" && listed(before, secretKeys):
		return credential, true
	case part == "key" && before == "":
		return anyKey, true
	case part == "key" && listed(before, otherKeys):
		return ordinary, true
	case part == "key", part == "auth", part == "pat" && before != "", strings.HasSuffix(part, "sessid"), part == "jsessionid":
		return perhaps, true
	case part == "authorization":
		return authorization, true
	case singular == "cookie":
		return cookie, true
	case part == "sig", part == "signature", part == "code" && before == "":
		return inQuery, true
	}
	return ordinary, false
}

// qualified is the sense of a word with other meanings, given the word before it.
func qualified(before, others string, otherwise sense) sense {
	switch {
	case before == "":
		return bareWord
	case listed(before, others):
		return ordinary
	}
	return otherwise
}

// hinted quickly rules out most names: each word of senseOfPart has one of these.
func hinted(name string) bool {
	for i := 0; i+1 < len(name); i++ {
		var next string
		switch name[i] | 0x20 {
		case 'p':
			if second := name[i+1] | 0x20; second == 'w' {
				return true
			}
			next = "pas pat psk"
		case 's':
			next = "sec ses sig"
		case 'c':
			next = "coo cod cre"
		case 't':
			next = "tok"
		case 'k':
			next = "key"
		case 'a':
			next = "aut"
		}
		for j := 0; j < len(next) && i+2 < len(name); j += 4 {
			if name[i+1]|0x20 == next[j+1] && name[i+2]|0x20 == next[j+2] {
				return true
			}
		}
	}
	return false
}
