package sqlite

import (
	"sync"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// maxGathered bounds what waits in memory for the log's next sync.
const maxGathered = 256 << 10

// gatheringName returns the name of the VFS that gives a database a gatheredLog.
var gatheringName = sync.OnceValue(func() string {
	const name = "perch-gathering"
	vfs.Register(name, gatheringVFS{vfs.Find("").(vfs.VFSFilename)})
	return name
})

type gatheringVFS struct{ vfs.VFSFilename }

func (v gatheringVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, flags, err := v.VFSFilename.OpenFilename(name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		file = &gatheredLog{File: file}
	}
	return file, flags, err
}

// gatheredLog is a write-ahead log that takes a commit in one system call, where SQLite makes two
// for each page. It needs synchronous = FULL: then no reader learns of a commit before Sync.
type gatheredLog struct {
	vfs.File
	waiting []byte
	offset  int64
}

func (l *gatheredLog) WriteAt(p []byte, offset int64) (int, error) {
	if offset != l.offset+int64(len(l.waiting)) || len(l.waiting)+len(p) > maxGathered {
		if err := l.flush(); err != nil {
			return 0, err
		}
		l.offset = offset
	}
	l.waiting = append(l.waiting, p...)
	return len(p), nil
}

// flush drops what it could not write, as the transaction then fails.
func (l *gatheredLog) flush() error {
	waiting := l.waiting
	if len(waiting) == 0 {
		return nil
	}
	l.waiting = l.waiting[:0]
	if _, err := l.File.WriteAt(waiting, l.offset); err != nil {
		return vfs.SystemError(err, sqlite3.IOERR_WRITE)
	}
	return nil
}

func (l *gatheredLog) Sync(flags vfs.SyncFlag) error {
	if err := l.flush(); err != nil {
		return err
	}
	return l.File.Sync(flags)
}

func (l *gatheredLog) ReadAt(p []byte, offset int64) (int, error) {
	if err := l.flush(); err != nil {
		return 0, err
	}
	return l.File.ReadAt(p, offset)
}

func (l *gatheredLog) Size() (int64, error) {
	if err := l.flush(); err != nil {
		return 0, err
	}
	return l.File.Size()
}

func (l *gatheredLog) Truncate(size int64) error {
	if err := l.flush(); err != nil {
		return err
	}
	return l.File.Truncate(size)
}
