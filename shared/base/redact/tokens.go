package redact

import "strings"

// shape is a kind of token that its issuer marks with a prefix.
type shape struct {
	// prefixes has a space after each.
	prefixes string
	// length is the least that follows the prefix.
	length int
	class  func(byte) bool
	// common is set if a name could begin so. The rest must then look generated.
	common bool
}

const (
	// minToken is the length of the shortest token, with its prefix.
	minToken = 15
	// maxHeader is how far the end of a JWT's first part is looked for.
	maxHeader = 512
)

// shapes is by first byte. The compiler lays it out, so it costs nothing at start.
var shapes = [128][]shape{
	'A': {
		{prefixes: "AKIA ASIA ABIA ACCA ", length: 16, class: isUpperOrDigit}, // AWS
		{prefixes: "ABSK ", length: 100, class: isBase64},                     // Bedrock
		{prefixes: "AIza ", length: 35, class: isURLSafe},                     // Google
		{prefixes: "AGE-SECRET-KEY-1 ", length: 50, class: isAlnum},           // age
		{prefixes: "AKCp ", length: 60, class: isAlnum},                       // Artifactory
		{prefixes: "ATATT3 ATCTT3 ", length: 60, class: isTokenByte},          // Atlassian
		{prefixes: "A3- ", length: 36, class: isURLSafe, common: true},        // 1Password
		{prefixes: "API- ", length: 26, class: isUpperOrDigit},                // Octopus
	},
	'C': {{prefixes: "CLOJARS_ ", length: 60, class: isAlnum}},
	'E': {{prefixes: "EAAA EAAC EAAM EZAK EZTK ", length: 54, class: isURLSafe}}, // Square, Facebook, EasyPost
	'F': {{prefixes: "FLWSECK_TEST- FLWSECK- ", length: 12, class: isURLSafe}},   // Flutterwave
	'G': {{prefixes: "GOCSPX- GR1348941 ", length: 20, class: isURLSafe}},        // Google, GitLab
	'H': {{prefixes: "HRKU- ", length: 36, class: isURLSafe}},                    // Heroku
	'L': {{prefixes: "LTAI ", length: 16, class: isAlnum, common: true}},         // Alibaba
	'N': {{prefixes: "NRAK- NRII- ", length: 27, class: isURLSafe}},              // New Relic
	'P': {{prefixes: "PMAK- ", length: 50, class: isURLSafe}},                    // Postman
	'S': {
		{prefixes: "SG. ", length: 60, class: isTokenByte},        // SendGrid
		{prefixes: "SK ", length: 32, class: isHex, common: true}, // Twilio
	},
	'Z': {{prefixes: "ZXlK ", length: 100, class: isTokenByte}}, // a JWT in base64
	'a': {{prefixes: "api_org_ ", length: 34, class: isAlnum}},  // Hugging Face
	'b': {{prefixes: "bedrock-api-key- ", length: 28, class: isBase64}},
	'c': {{prefixes: "cmVmd ", length: 59, class: isAlnum}}, // Artifactory
	'd': {
		{prefixes: "dapi ", length: 32, class: isHex},                                                            // Databricks
		{prefixes: "doo_v1_ dop_v1_ dor_v1_ dckr_pat_ duffel_test_ duffel_live_ ", length: 27, class: isURLSafe}, // DigitalOcean, Docker, Duffel
		{prefixes: "dp.pt. dp.st. dp.sa. dt0c01. ", length: 40, class: isWordByte, common: true},                 // Doppler, Dynatrace
	},
	'e': {{prefixes: "eyJrIjoi ", length: 60, class: isBase64}}, // Grafana
	'f': {
		{prefixes: "fo1_ fio-u- figd_ ", length: 40, class: isURLSafe}, // Fly.io, Frame.io, Figma
		{prefixes: "fm1a_ fm1r_ fm2_ ", length: 100, class: isTokenByte},
	},
	'g': {
		{prefixes: "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ ", length: 20, class: isAlnum},                                                    // GitHub, Groq
		{prefixes: "github_pat_ glsa_ ", length: 20, class: isURLSafe},                                                              // GitHub, Grafana
		{prefixes: "glpat- glptt- glrt- gldt- glft- glcbt- glimt- gloas- glsoat- glffct- glagent- ", length: 20, class: isWordByte}, // GitLab
		{prefixes: "glc_ ", length: 32, class: isBase64},                                                                            // Grafana
	},
	'h': {
		{prefixes: "hf_ ", length: 30, class: isAlnum},              // Hugging Face
		{prefixes: "hvs. hvb. hvr. ", length: 24, class: isURLSafe}, // Vault
	},
	'i': {{prefixes: "ico- ", length: 32, class: isAlnum}},                         // Infracost
	'l': {{prefixes: "lin_api_ lsv2_pt_ lsv2_sk_ ", length: 32, class: isURLSafe}}, // Linear, LangSmith
	'm': {{prefixes: "mcp_ ", length: 43, class: isURLSafe, common: true}},         // Perch
	'n': {
		{prefixes: "npm_ ntn_ nfp_ ", length: 30, class: isAlnum}, // npm, Notion, Netlify
		{prefixes: "nvapi- ", length: 40, class: isURLSafe},       // NVIDIA
	},
	'o': {{prefixes: "ops_eyJ ", length: 100, class: isTokenByte}}, // 1Password
	'p': {
		{prefixes: "perch_at_ perch_rt_ ", length: 60, class: isWordByte},                   // Perch's OAuth tokens
		{prefixes: "pplx- pnu_ pul- p8e- ", length: 32, class: isAlnum},                     // Perplexity, Prefect, Pulumi, Adobe
		{prefixes: "pypi-AgE pcsk_ ", length: 50, class: isURLSafe},                         // PyPI, Pinecone
		{prefixes: "pscale_tkn_ pscale_oauth_ pscale_pw_ ", length: 32, class: isTokenByte}, // PlanetScale
		{prefixes: "pat-na1- pat-eu1- ", length: 36, class: isURLSafe},                      // HubSpot
	},
	'r': {
		{prefixes: "rk_live_ rk_test_ rk_prod_ ", length: 10, class: isAlnum}, // Stripe
		{prefixes: "r8_ rdme_ rubygems_ ", length: 37, class: isAlnum},        // Replicate, ReadMe, RubyGems
	},
	's': {
		{prefixes: "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or- ", length: 16, class: isURLSafe},                    // Anthropic, OpenAI, OpenRouter
		{prefixes: "sk- sk_ ", length: 20, class: isURLSafe, common: true},                                            // many
		{prefixes: "sk_live_ sk_test_ sk_prod_ ", length: 10, class: isAlnum},                                         // Stripe
		{prefixes: "shpat_ shpca_ shppa_ shpss_ shippo_live_ shippo_test_ sntryu_ sbp_ ", length: 32, class: isAlnum}, // Shopify, Shippo, Sentry, Supabase
		{prefixes: "sqp_ squ_ sqa_ s-s4t2ud- s-s4t2af- ", length: 40, class: isAlnum},                                 // SonarQube, 42
		{prefixes: "sntrys_eyJ ", length: 40, class: isTokenByte},                                                     // Sentry
		{prefixes: "sq0atp- sq0csp- sb_secret_ ", length: 22, class: isURLSafe},                                       // Square, Supabase
		{prefixes: "sgp_ sha256~ ", length: 40, class: isURLSafe},                                                     // Sourcegraph, OpenShift
	},
	't': {{prefixes: "tvly- tskey- tk-us- ", length: 30, class: isURLSafe, common: true}}, // Tavily, Tailscale, Scalingo
	'v': {{prefixes: "v1.0- ", length: 100, class: isURLSafe}},                            // Cloudflare
	'w': {{prefixes: "whsec_ ", length: 24, class: isBase64}},                             // webhooks' signing secrets
	'x': {
		{prefixes: "xoxa- xoxb- xoxc- xoxd- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-1- ", length: 10, class: isURLSafe}, // Slack
		{prefixes: "xai- ", length: 60, class: isAlnum},
		{prefixes: "xkeysib- ", length: 60, class: isURLSafe}, // Brevo
	},
	'y': {{prefixes: "ya29. ", length: 20, class: isWordByte}}, // Google
}

func isUpperOrDigit(b byte) bool { return isUpper(b) || isDigit(b) }
func isHex(b byte) bool          { return isDigit(b) || ('a' <= b|0x20 && b|0x20 <= 'f') }

// findToken finds a token that begins the word, or one of its parts.
func (s *scanner) findToken() {
	after := s.byteAt(s.word.end)
	if after == '~' || after == ':' {
		s.findInfixed()
	}
	if s.word.end-s.word.start < minToken && after != '+' && after != '/' && after != '~' {
		return
	}
	for at := s.word.start; at < s.word.end; at = skip(s.text, at, isAlnum) + 1 {
		if s.findJWT(at) || s.findPrefixed(at) {
			return
		}
	}
}

// findInfixed finds the tokens whose mark comes after a few random characters.
func (s *scanner) findInfixed() {
	word := s.at(s.word)
	entra := len(word) == 5 && isDigit(word[3]) && strings.HasPrefix(s.text[s.word.end-1:], "Q~")
	telegram := len(word) >= 8 && all(word, isDigit) && strings.HasPrefix(s.text[s.word.end:], ":AA")
	if (entra || telegram) && skip(s.ahead(s.word.end), 1, isTokenByte) > 30 {
		s.found(s.word.start, s.word.end+1)
		s.foundRun(s.word.end+1, isTokenByte)
	}
}

func (s *scanner) findPrefixed(at int) bool {
	text := s.ahead(at)
	for _, shape := range shapes[text[0]] {
		for prefix, rest, more := strings.Cut(shape.prefixes, " "); more; prefix, rest, more = strings.Cut(rest, " ") {
			if !strings.HasPrefix(text, prefix) {
				continue
			}
			end := skip(text, len(prefix), shape.class)
			body := text[len(prefix):end]
			cut := end < len(text) && isAlnum(text[end]) // so it is part of something else, such as base64
			if len(body) >= shape.length && !cut && (!shape.common || generated(body)) {
				s.found(at, at+len(prefix))
				s.foundRun(at+len(prefix), shape.class)
				return true
			}
		}
	}
	return false
}

// findJWT finds a token of several parts, the first of which is JSON in base64.
func (s *scanner) findJWT(at int) bool {
	if !strings.HasPrefix(s.text[at:], "eyJ") {
		return false
	}
	text := s.text[at:min(at+maxHeader+12, len(s.text))]
	header := skip(text, 0, isURLSafe)
	if header < maxHeader && (header < 11 || skip(text, header, isWordByte) < header+12) {
		return false
	}
	s.foundRun(at, isWordByte)
	return true
}
