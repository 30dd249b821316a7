package metrics

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

func (s scrape) disk(dir string) {
	var stats syscall.Statfs_t
	if syscall.Statfs(dir, &stats) != nil {
		return // The folder is not made yet, or the daemon is not ready and says why.
	}
	s.gauge("flowd_disk_free_bytes", "The space that is left on the data folder's disk.", int64(stats.Bavail*uint64(stats.Bsize)))
	s.gauge("flowd_disk_size_bytes", "The size of the data folder's disk.", int64(stats.Blocks*uint64(stats.Bsize)))
	var used int64
	// The separator makes the walk enter a folder that is a symbolic link.
	_ = filepath.Walk(dir+string(filepath.Separator), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() { // Files come and go meanwhile.
			used += info.Size()
		}
		return nil
	})
	s.gauge("flowd_data_bytes", "The size of the files in the data folder.", used)
}
