package workspace

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do: a new file inherits its folder's access list.
func keepOwner(*os.File, fs.FileInfo) {}

func readEntries(dir *os.File) ([]fs.DirEntry, error) { return dir.ReadDir(-1) }
