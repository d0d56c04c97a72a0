package reload

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"syscall"

	"envoy-rls/descriptors/load"
)

const (
	// endsWriting are the notices after which a name no longer stands for a file that is being written.
	endsWriting = syscall.IN_CLOSE_WRITE | syscall.IN_DELETE | syscall.IN_MOVED_FROM | syscall.IN_MOVED_TO
	// IN_EXCL_UNLINK leaves out writes to a file that has been replaced.
	notices           = syscall.IN_MODIFY | endsWriting | syscall.IN_EXCL_UNLINK
	noticeBufferBytes = 16 << 10
)

// writers knows, through inotify, which files a program on this machine has written to and not yet closed.
// Where inotify is refused or sees nothing, as for a write from another machine, it knows of none.
type writers struct {
	// inotify is negative when it was refused, and every call on it then fails.
	inotify    int
	unfinished map[watchedFile]bool
}

type watchedFile struct {
	folder int32
	name   string
}

func newWriters() *writers {
	inotify, _ := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	return &writers{inotify: inotify, unfinished: map[watchedFile]bool{}}
}

func (w *writers) close() { _ = syscall.Close(w.inotify) }

// busy reports whether one of the files is being written. It sees writes in their folders from its first call on.
func (w *writers) busy(files []load.File) bool {
	w.readNotices()
	busy := false
	for _, file := range files {
		path, err := filepath.EvalSymlinks(file.Path)
		if err != nil {
			continue
		}
		folder, err := syscall.InotifyAddWatch(w.inotify, filepath.Dir(path), notices)
		if err == nil && w.unfinished[watchedFile{int32(folder), filepath.Base(path)}] {
			busy = true
		}
	}
	return busy
}

func (w *writers) readNotices() {
	var buffer [noticeBufferBytes]byte
	for {
		size, err := syscall.Read(w.inotify, buffer[:])
		if err != nil || size == 0 {
			return
		}
		w.record(buffer[:size])
	}
}

func (w *writers) record(unread []byte) {
	for len(unread) > 0 {
		var notice syscall.InotifyEvent
		header, err := binary.Decode(unread, binary.NativeEndian, &notice)
		if err != nil {
			return
		}
		end := header + int(notice.Len)
		file := watchedFile{notice.Wd, string(bytes.TrimRight(unread[header:end], "\x00"))}
		unread = unread[end:]
		switch {
		case notice.Mask&syscall.IN_Q_OVERFLOW != 0:
			clear(w.unfinished)
		case notice.Mask&syscall.IN_MODIFY != 0:
			w.unfinished[file] = true
		default:
			delete(w.unfinished, file)
		}
	}
}
