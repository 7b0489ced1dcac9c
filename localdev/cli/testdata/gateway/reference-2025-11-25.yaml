# What Perch, with the reference server behind it, is expected to fail of MCP 2025-11-25.
server:
  # Perch does not advertise logging: it answers each request once, with no stream for messages.
  - logging-set-level
  - tools-call-with-logging
  # Progress needs a stream too.
  - tools-call-with-progress
  # In this revision the server asks in mid-call, and the answer may reach another instance. Perch declines at once.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Perch does not advertise subscriptions: a stateless function cannot notify later.
  - resources-subscribe
  - resources-unsubscribe
