package store

import (
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// refresher has this machine see what others have changed in folders. An NFS client remembers for up to a
// minute, by default, which names a folder has and lacks. Only opening that folder makes it ask the server.
type refresher struct{ byFolder sync.Map }

// refresh opens a folder and those above it, from the top down and each only once.
func (r *refresher) refresh(dir string) {
	once, _ := r.byFolder.LoadOrStore(dir, new(sync.Once))
	once.(*sync.Once).Do(func() {
		if parent := filepath.Dir(dir); parent != dir {
			r.refresh(parent)
		}
		if folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			folder.Close()
		}
	})
}
