package fleetpages

import "perch/shared/fleet"

// look is how a health or an event is drawn: a word and an icon, never colour alone.
type look struct {
	Word, Tone, Icon string
}

func healthLook(h fleet.Health) look {
	l := look{Word: string(h)}
	switch h {
	case fleet.Failed:
		l.Tone, l.Icon = "bad", "cross"
	case fleet.Looping:
		l.Tone, l.Icon = "odd", "loop"
	case fleet.Silent:
		l.Tone, l.Icon = "warn", "clock"
	case fleet.Waiting:
		l.Tone, l.Icon = "info", "pause"
	case fleet.Working:
		l.Tone, l.Icon = "ok", "dot"
	case fleet.Done:
		l.Tone, l.Icon = "plain", "check"
	}
	return l
}

func eventLook(e fleet.Event) look {
	switch {
	case e.Kind == fleet.KindError && e.Severity == fleet.SeverityWarning, e.State == fleet.Warning:
		return look{Word: "warning", Tone: "warn", Icon: "warning"}
	case e.Kind == fleet.KindError:
		return look{Word: string(e.Severity), Tone: "bad", Icon: "cross"}
	case e.Kind == fleet.KindUsage:
		return look{Word: "usage", Tone: "plain", Icon: "coin"}
	case e.Call.Refused:
		return look{Word: "refused", Tone: "warn", Icon: "stop"}
	case e.Kind == fleet.KindToolCall && e.Call.Status != fleet.CallSuccess:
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
