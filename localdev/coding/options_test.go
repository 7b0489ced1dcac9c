package coding

import (
	"os/exec"
	"testing"
)

func TestCommandSurvivesTheShell(t *testing.T) {
	o := Options{Program: "echo"}
	const word = `it's $HOME; "a" \ *`
	if got, err := exec.Command("sh", "-c", o.command(word)).Output(); string(got) != word+"\n" {
		t.Errorf("got %q, %v", got, err)
	}
	o = Options{Program: `C:\Program Files\perch.exe`, OS: "windows"}
	if got := o.command("hook", "claude"); got != `"C:/Program Files/perch.exe" hook claude` || !ownCommand().MatchString(got) {
		t.Errorf("got %q", got)
	}
}
