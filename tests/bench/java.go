package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
)

// javaPeer is a peer that is a Java program on Debian's libraries.
type javaPeer struct {
	name string
	// packages has the libraries. Both are lists with spaces between.
	packages, libraries string
}

// jars returns the libraries, where Debian keeps them.
func (j javaPeer) jars() (paths []string) {
	for name := range strings.FieldsSeq(j.libraries) {
		paths = append(paths, "/usr/share/java/"+name+".jar")
	}
	return paths
}

// missing says how to get what the peer lacks, or "".
func (j javaPeer) missing(settings) string {
	_, err := exec.LookPath("javac")
	for _, jar := range j.jars() {
		_, jarErr := os.Stat(jar)
		err = errors.Join(err, jarErr)
	}
	if err != nil {
		return j.name + " was skipped: apt-get install default-jdk-headless " + j.packages + "."
	}
	return ""
}

// start runs a program of the JDK in the trial's folder.
func (j javaPeer) start(t *trial, program string, args ...string) (*process, error) {
	return t.start(program, nil, program, append([]string{"-cp", strings.Join(j.jars(), ":") + ":."}, args...)...)
}

func (j javaPeer) run(t *trial, program string, args ...string) error {
	p, err := j.start(t, program, args...)
	if err != nil {
		return err
	}
	<-p.exited
	return p.explain(p.err)
}

func (j javaPeer) compile(t *trial, file, text string) error {
	if err := t.write(file, text); err != nil {
		return err
	}
	return j.run(t, "javac", file)
}
