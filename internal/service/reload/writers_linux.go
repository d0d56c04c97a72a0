package reload

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"slices"
	"syscall"

	"envoy-rls/descriptors/load"
)

const (
	// endsWriting are the events after which a name no longer stands for a file that is being written.
	endsWriting = syscall.IN_CLOSE_WRITE | syscall.IN_DELETE | syscall.IN_MOVED_FROM | syscall.IN_MOVED_TO
	// IN_EXCL_UNLINK leaves out writes to a file that has been replaced.
	watchedEvents    = syscall.IN_MODIFY | endsWriting | syscall.IN_EXCL_UNLINK
	eventBufferBytes = 16 << 10
)

// writers knows, through inotify, which files a program on this machine has written to and not yet closed.
// Where inotify is refused or sees nothing, as for a write from another machine, it knows of none.
type writers struct {
	// inotify is a file descriptor. It is negative when it was refused, and every call on it then fails.
	inotify int
	// policyFiles are those of the last call of watch.
	policyFiles []watchedFile
	// unfinished may have any file of their folders.
	unfinished map[watchedFile]bool
}

// watchedFile is a file as inotify names it.
type watchedFile struct {
	// folder is the number of the folder's watch.
	folder int32
	name   string
}

func newWriters() *writers {
	inotify, _ := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	return &writers{inotify: inotify, unfinished: map[watchedFile]bool{}}
}

func (w *writers) close() { _ = syscall.Close(w.inotify) }

// watch catches up on the writes since its last call, and sees those in the folders of these files from now on.
func (w *writers) watch(files []load.File) {
	w.readEvents()
	w.policyFiles = nil
	for _, file := range files {
		path, err := filepath.EvalSymlinks(file.Path)
		if err != nil {
			continue
		}
		// A folder that is watched already keeps its number.
		folder, err := syscall.InotifyAddWatch(w.inotify, filepath.Dir(path), watchedEvents)
		if err != nil {
			continue
		}
		w.policyFiles = append(w.policyFiles, watchedFile{folder: int32(folder), name: filepath.Base(path)})
	}
}

// busy reports whether one of the files was being written at the last call of watch.
func (w *writers) busy() bool {
	return slices.ContainsFunc(w.policyFiles, func(file watchedFile) bool { return w.unfinished[file] })
}

func (w *writers) readEvents() {
	var buffer [eventBufferBytes]byte
	for {
		size, err := syscall.Read(w.inotify, buffer[:])
		if err != nil || size == 0 {
			return
		}
		w.recordEvents(buffer[:size])
	}
}

// recordEvents reads whole events. Each is a header, and then a name that is padded with zero bytes.
func (w *writers) recordEvents(unread []byte) {
	for len(unread) > 0 {
		var event syscall.InotifyEvent
		nameStart, err := binary.Decode(unread, binary.NativeEndian, &event)
		if err != nil {
			return
		}
		end := nameStart + int(event.Len)
		name := bytes.TrimRight(unread[nameStart:end], "\x00")
		unread = unread[end:]

		file := watchedFile{folder: event.Wd, name: string(name)}
		switch {
		case event.Mask&syscall.IN_Q_OVERFLOW != 0:
			// Events were lost, so any of the files may have been closed.
			clear(w.unfinished)
		case event.Mask&syscall.IN_MODIFY != 0:
			w.unfinished[file] = true
		default:
			delete(w.unfinished, file)
		}
	}
}
