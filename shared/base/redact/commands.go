package redact

import "strings"

// program says how a command takes a password without naming it.
type program struct {
	// options take the password, and have a space around each.
	options string
	// attached is set if a space after the option means that no password follows.
	attached bool
}

func programNamed(name string) (p program, ok bool) {
	switch name {
	case "mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlcheck", "mysqlsh", "mariadb", "mariadb-dump", "7z":
		return program{options: " -p ", attached: true}, true
	case "sshpass", "login", "mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport":
		return program{options: " -p "}, true
	case "sqlcmd", "bcp", "zip", "unzip", "mosquitto_pub", "mosquitto_sub":
		return program{options: " -P "}, true
	case "redis-cli", "valkey-cli":
		return program{options: " -a "}, true
	case "ldapsearch", "ldapadd", "ldapmodify":
		return program{options: " -w "}, true
	case "curl", "curl.exe":
		return program{options: " -u -U --user --proxy-user -b "}, true
	case "ssh", "scp", "mkdir", "cp":
		return program{}, true // whose -p is no password, though they follow one that takes it
	}
	return program{}, false
}

// findInCommand finds a password among the options of a known command.
func (s *scanner) findInCommand() {
	word := s.at(s.word)
	if s.program.options != "" && endsCommand(s.text[s.previous.end:s.word.start]) {
		s.program = program{}
	}
	if word[0] != '-' {
		if p, ok := programNamed(word); ok {
			s.program = p
		}
		return
	}
	if s.program.options == "" || len(word) < 2 {
		return
	}
	option := word
	if word[1] != '-' {
		option = word[:2]
	}
	if !strings.Contains(s.program.options, " "+option+" ") {
		return
	}
	at := s.word.start + len(option)
	if s.byteAt(at) == '=' {
		at++
	} else if !s.program.attached {
		at = skip(s.text, at, isBlank)
	}
	s.findInOption(option, s.valueAt(at))
}

func endsCommand(gap string) bool {
	return strings.ContainsAny(gap, "|;") || strings.Contains(gap, "&&") || (strings.Contains(gap, "\n") && !strings.Contains(gap, `\`))
}

func (s *scanner) findInOption(option string, v value) {
	switch option {
	case "-b":
		s.findCookies(v)
		return
	case "-u", "-U", "--user", "--proxy-user":
		user, secret, ok := strings.Cut(v.text, ":")
		if long(user) && !placeholder(user) { // an API key, with no password
			s.found(v.start, v.start+len(user))
		}
		if !ok {
			return
		}
		v.start, v.text = v.start+len(user)+1, secret
		if v.quote == "" {
			v = s.valueAt(v.start)
		}
	}
	ports := strings.Contains(v.text, ":") && !has(v.text, isLetter) // docker run mysql -p3306:3306
	if !placeholder(v.text) && !ports && v.text[0] != '-' && !oneOf(v.text[0], " ,") {
		s.foundValue(v)
	}
}
