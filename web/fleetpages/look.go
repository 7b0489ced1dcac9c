package fleetpages

import "perch/shared/fleet"

// look is how a health or an event is drawn: a word and an icon, never colour alone.
type look struct {
	Word, Tone, Icon string
}

var healthLooks = map[fleet.Health]look{
	fleet.Failed:  {Tone: "bad", Icon: "cross"},
	fleet.Looping: {Tone: "odd", Icon: "loop"},
	fleet.Silent:  {Tone: "warn", Icon: "clock"},
	fleet.Waiting: {Tone: "info", Icon: "pause"},
	fleet.Working: {Tone: "ok", Icon: "dot"},
	fleet.Done:    {Tone: "plain", Icon: "check"},
}

func healthLook(h fleet.Health) look {
	l := healthLooks[h]
	l.Word = string(h)
	return l
}

// runLook is a run's health, unless that would hide why the run needs attention.
func runLook(run fleet.RunView) look {
	if run.Attention == fleet.StopIgnored {
		return look{Word: "stop ignored", Tone: "warn", Icon: "stop"}
	}
	return healthLook(run.Health)
}

// stopResult says what has come of a run's stop. Only a run that ended itself has obeyed.
func stopResult(run fleet.RunView) string {
	switch stop := run.Stop; {
	case stop.Finished:
		return "finished anyway"
	case stop.Pending():
		return "stop requested"
	case stop.Forced:
		return "stop enforced"
	case !run.MayBeExecuting():
		return "stop obeyed"
	case stop.Status == fleet.StopExpired:
		return "stop ignored"
	}
	return "stop in force"
}

func eventLook(e fleet.Event) look {
	switch {
	case e.Kind == fleet.KindError && e.Severity == fleet.SeverityWarning, e.State == fleet.Warning:
		return look{Word: "warning", Tone: "warn", Icon: "warning"}
	case e.Kind == fleet.KindError:
		return look{Word: string(e.Severity), Tone: "bad", Icon: "cross"}
	case e.Kind == fleet.KindUsage:
		return look{Word: "usage", Tone: "plain", Icon: "coin"}
	case e.QuestionID != "":
		return look{Word: "question", Tone: "info", Icon: "inbox"}
	case e.Kind == fleet.KindMessage:
		return look{Word: "message", Tone: "info", Icon: "message"}
	case e.Call.Refused:
		return look{Word: "refused", Tone: "warn", Icon: "stop"}
	case e.Call.Status == fleet.CallUnknown:
		return look{Word: "tool, outcome unknown", Tone: "plain", Icon: "terminal"}
	case e.Call.Status.Failed():
		return look{Word: "tool " + string(e.Call.Status), Tone: "bad", Icon: "terminal"}
	case e.Kind == fleet.KindToolCall:
		return look{Word: "tool", Tone: "plain", Icon: "terminal"}
	case e.State == fleet.Stopping || e.State == fleet.Stopped:
		return look{Word: string(e.State), Tone: "warn", Icon: "stop"}
	}
	shown := healthLook(e.State.Health())
	shown.Word = string(e.State)
	return shown
}
