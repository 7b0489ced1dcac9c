// Package cloudtest runs template.yaml without AWS. The real "make deploy"
// applies it to MiniStack, whose HTTP API, stream and scheduler then start the
// functions that SAM built, and whose IAM judges their calls. emulator.py starts
// MiniStack, and adds the little that it lacks.
package cloudtest
