//go:build unix

package workspace

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner matters in a container that runs as root over a person's files.
// Other users may not give a file away, and then it stays theirs.
func keepOwner(file *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid))
	}
}
