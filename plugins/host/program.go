package host

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// findProgram returns the absolute path of the plugin's program, having
// checked its digest.
func findProgram(options Options) (string, error) {
	path, err := lookUp(options.Command[0], options.Dir)
	if err != nil || options.SHA256 == "" {
		return path, err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	if digest := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(digest, options.SHA256) {
		return "", fmt.Errorf("%s has the sha256 %s, not %s; restore the program or, if it was meant to change, update sha256", path, digest, options.SHA256)
	}
	return path, nil
}

func lookUp(name, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	places := []string{filepath.Join(dir, name)}
	bare := !strings.ContainsRune(name, filepath.Separator)
	if filepath.IsAbs(name) {
		places[0] = name
	} else if self, err := os.Executable(); err == nil && bare && filepath.Dir(self) != dir {
		places = append(places, filepath.Join(filepath.Dir(self), name))
	}
	for i, place := range places {
		if _, err := exec.LookPath(place); err == nil {
			return place, nil
		} else if errors.Is(err, fs.ErrPermission) {
			places[i] += " (which is not executable: chmod +x it)"
		}
	}
	if bare {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
		places = append(places, "PATH ("+os.Getenv("PATH")+")")
	}
	return "", fmt.Errorf("cannot find the program %q; looked at %s. Build or install it, or set the plugin's command", name, strings.Join(places, ", then "))
}

// ProgramFiles returns the files that make up the plugin's program, as far as
// its command tells: the executable, and any Python script.
func ProgramFiles(options Options) (paths []string) {
	if path, err := lookUp(options.Command[0], options.Dir); err == nil {
		paths = append(paths, path)
	}
	for _, argument := range options.Command[1:] {
		if filepath.Ext(argument) != ".py" {
			continue
		}
		if !filepath.IsAbs(argument) {
			argument = filepath.Join(options.Dir, argument)
		}
		paths = append(paths, argument)
	}
	return paths
}
