# What Perch, with the reference server behind it, is expected to fail of MCP 2026-07-28.
# The suite also tries the tasks extension, which this revision does not require and Perch does not offer.
server:
  # Perch answers each request once, with no stream for progress.
  - tools-call-with-progress
