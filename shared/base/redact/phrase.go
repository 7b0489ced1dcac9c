package redact

import "strings"

// commands are the programs that most often follow PASSWORD=… in a shell.
const commands = " ansible-playbook aws bash bun bundle cargo curl deno docker dotnet env exec flask git go gradle helm java kubectl " +
	"make mariadb mongosh mvn mysql mysqldump node npm npx perch pg_dump pg_restore php pnpm poetry psql pytest python python3 " +
	"rails rake redis-cli restic ruby sh ssh sshpass sudo terraform uv yarn "

// sequels are the words with which a log line most often goes on after password=….
const sequels = " after because before denied during expired failed refused rejected retrying returned timed using via when while "

// findPhrase finds a password of several words that has no quotes, as a .env
// file, YAML or a log has it. It reports whether there is one.
func (s *scanner) findPhrase(named sense, how link, v value) bool {
	if v.quote != "" || named < credential || named > password || (how != tight && how != loose) {
		return false
	}
	ownLine := s.beginsLine()
	words, end := s.wordsFrom(v.start)
	if len(words) < 2 || placeholder(words[0]) || location(words[0]) || long(words[0]) || s.code(v) || listed(words[1], commands) {
		return false
	}
	// A line of a .env file is all password, whatever its words are.
	name := s.text[s.word.start:s.word.end]
	isEnvLine := ownLine && name == strings.ToUpper(name)
	if how == tight && !isEnvLine && goesOnAsSentence(words) {
		return false
	}
	var isPhrase bool
	switch {
	case ownLine && how == tight:
		isPhrase = named == password || plainWords(words[0])
	case named != password || variableName(words[0]) || saysSomething(words):
	case ownLine:
		isPhrase = true
	default: // in a sentence, `Invalid password: try later` is prose, and so is what follows hunter2
		isPhrase = plainWords(words[0]) && (how == tight || len(words) > 3)
	}
	if isPhrase {
		s.found(v.start, end)
	}
	return isPhrase
}

// goesOnAsSentence reports whether only the first word is the password, as in
// "letmein rejected by server" and "hunter2 is wrong". "tea for two" is a password.
func goesOnAsSentence(words []string) bool {
	return listed(words[1], sequels) || (!plainWords(words[0]) && saysSomething(words[1:]))
}

// beginsLine reports whether the word is a setting on a line of its own.
func (s *scanner) beginsLine() bool {
	before := strings.TrimRight(s.text[max(s.word.start-lookAhead, 0):s.word.start], " \t-")
	before = strings.TrimRight(strings.TrimSuffix(before, "export"), " \t")
	return before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, `\n`)
}

// wordsFrom returns the words from a place to the end of their field, and that
// end. It returns none if they go on as a command or as code does.
func (s *scanner) wordsFrom(start int) (words []string, end int) {
	text := s.ahead(start)
	for at := 0; ; at = end + 1 {
		word := text[at : at+bareLength(text[at:])]
		name := skip(word, 0, isWordByte)
		nextField := name > 0 && at+name < len(text) && oneOf(text[at+name], "=:")
		switch {
		case word == "" || at > 0 && (nextField || oneOf(word[0], "#(|&>")):
			return words, start + end
		case at > 0 && (oneOf(word[0], "-+=*$[{<") || strings.ContainsAny(word, `/\(`)), at+len(word) == lookAhead:
			return nil, 0
		}
		words, end = append(words, word), at+len(word)
		if end == len(text) || text[end] != ' ' {
			return words, start + end
		}
	}
}

// saysSomething reports whether words are a remark on a password, such as "too short".
func saysSomething(words []string) bool {
	for _, word := range words {
		if remark(word) && !strings.EqualFold(word, "correct") { // as in the best-known passphrase
			return true
		}
	}
	return false
}
