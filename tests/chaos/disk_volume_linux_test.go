package chaos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flowd/flowd/tests/need"
	"github.com/flowd/flowd/tests/rig"
)

// volume is a file system of a test's own, which is unmounted when that ends.
type volume struct {
	t *testing.T
	// dir is where it is mounted, and data a data folder in it.
	dir, data string
	// source is what mount needs but for dir.
	source []string
}

func execute(command ...string) error {
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w: %s", command, err, output)
	}
	return nil
}

func newVolume(t *testing.T, source ...string) *volume {
	t.Helper()
	v := &volume{t: t, dir: t.TempDir(), source: source}
	v.data = filepath.Join(v.dir, "data")
	need.Met(t, v.mount(), "the right to mount tmpfs and loop devices, as root has outside a container")
	t.Cleanup(func() { _ = unix.Unmount(v.dir, unix.MNT_DETACH) }) // A test may have done it.
	return v
}

func newTmpfs(t *testing.T, mebibytes int) *volume {
	t.Helper()
	return newVolume(t, "-t", "tmpfs", "-o", "size="+strconv.Itoa(mebibytes)+"m", "flowd-test")
}

// newExt4 returns a volume whose image is in the folder. It writes back little
// unless it is told to.
func newExt4(t *testing.T, folder string, mebibytes int) *volume {
	t.Helper()
	need.Program(t, "mkfs.ext4", "e2fsprogs")
	image := filepath.Join(folder, "image")
	rig.Must(t, execute("mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_itable_init=1,lazy_journal_init=1", image, strconv.Itoa(mebibytes)+"M"))
	return newVolume(t, "-o", "loop,commit=600,noauto_da_alloc,noinit_itable", image)
}

func (v *volume) mount(options ...string) error {
	return execute(append(append(append([]string{"mount"}, v.source...), options...), v.dir)...)
}

// remount brings it back as after a reboot.
func (v *volume) remount(options ...string) {
	v.t.Helper()
	// A process that another test is starting may hold its files for a moment.
	rig.Eventually(v.t, "the volume to be out of use", func() bool { return unix.Unmount(v.dir, 0) == nil })
	rig.Must(v.t, v.mount(options...))
}

// open opens a file of the volume, and nothing that is on another file system.
func (v *volume) open(path string) *os.File {
	v.t.Helper()
	var inside, outside unix.Stat_t
	file, err := os.Open(path)
	rig.Must(v.t, err)
	rig.Must(v.t, errors.Join(unix.Fstat(int(file.Fd()), &inside), unix.Stat(filepath.Dir(v.dir), &outside)))
	if inside.Dev == outside.Dev {
		v.t.Fatalf("%s is not mounted", v.dir)
	}
	return file
}

// cutPower has ext4 stop at once, and write neither its cache nor its journal.
// What was not synced is gone after a remount. first is called just before.
func (v *volume) cutPower(first func()) {
	v.t.Helper()
	const shutdown, noLogFlush = 0x8004587d, 2
	root := v.open(v.dir)
	defer root.Close()
	first()
	rig.Must(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
}

// freeze makes every file and folder of the data folder immutable, or no
// longer. Unlike a mode or a remount, that stops root and open files too.
func (v *volume) freeze(frozen bool) {
	v.t.Helper()
	flag := map[bool]string{true: "+i", false: "-i"}[frozen]
	v.open(v.dir).Close()
	// Files come and go meanwhile.
	rig.Eventually(v.t, "chattr to succeed", func() bool { return execute("chattr", "-R", flag, v.data) == nil })
}

// fill takes what is left of it, to the last byte.
func (v *volume) fill() {
	v.t.Helper()
	v.open(v.dir).Close()
	file, err := os.OpenFile(filepath.Join(v.dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(v.t, err)
	defer file.Close()
	for chunk := make([]byte, 1<<20); len(chunk) > 0; {
		if _, err := file.Write(chunk); errors.Is(err, unix.ENOSPC) {
			chunk = chunk[:len(chunk)/16]
		} else {
			rig.Must(v.t, err)
		}
	}
}

func (v *volume) free() {
	v.t.Helper()
	if err := os.Remove(filepath.Join(v.dir, "filler")); !errors.Is(err, fs.ErrNotExist) {
		rig.Must(v.t, err)
	}
}
