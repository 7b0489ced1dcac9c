// Package packaging holds what a release carries beside the program: the
// install script, a systemd unit and an nginx example. Its tests install Perch
// in each way that docs/install.md gives, and run it outside the checkout.
package packaging
