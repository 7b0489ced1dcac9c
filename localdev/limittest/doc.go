// Package limittest has only an integration test and a benchmark. They give each
// route and tool of the real program the worst input inside its limits, and
// input past them, and end the program if it takes more than 512 MiB. They need
// Linux, whose /proc tells a process's peak memory.
package limittest
