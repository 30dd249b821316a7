package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const activeMQName = "ActiveMQ + Spring"

//go:embed Hop.java
var hopJava string

// jars returns the libraries that Hop.java needs, where Debian keeps them.
func jars() (paths []string) {
	for name := range strings.FieldsSeq(`activemq-broker activemq-client activemq-kahadb-store activemq-openwire-legacy activemq-protobuf
		hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec slf4j-api slf4j-nop commons-logging
		spring3-jms spring3-core spring3-beans spring3-context spring3-transaction jackson-core jackson-databind jackson-annotations`) {
		paths = append(paths, "/usr/share/java/"+name+".jar")
	}
	return paths
}

// activeMQ is much the slowest, so it gets fewer messages: still enough for
// the JVM's warming up to be a small part.
func activeMQ(run runner) contender {
	return contender{name: activeMQName, run: run, scale: 0.4, needs: func(settings) string {
		_, err := exec.LookPath("javac")
		for _, jar := range jars() {
			_, jarErr := os.Stat(jar)
			err = errors.Join(err, jarErr)
		}
		if err != nil {
			return "ActiveMQ was skipped: apt-get install default-jdk-headless libactivemq-java libspring-jms-java libjackson2-databind-java."
		}
		return ""
	}}
}

// startJava runs a program of the JDK in the trial's folder.
func (t *trial) startJava(program string, args ...string) (*process, error) {
	return t.start(program, nil, program, append([]string{"-cp", strings.Join(jars(), ":") + ":."}, args...)...)
}

func (t *trial) runJava(program string, args ...string) error {
	p, err := t.startJava(program, args...)
	if err != nil {
		return err
	}
	<-p.exited
	return p.explain(p.err)
}

func (t *trial) compileHop() error {
	if err := t.write("Hop.java", hopJava); err != nil {
		return err
	}
	return t.runJava("javac", "Hop.java")
}

// awaitStage waits for the file by which Hop.java says that it has got so far.
func (t *trial) awaitStage(p *process, stage string, interval time.Duration) error {
	for {
		if _, err := os.Stat(t.path(stage)); err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return p.explain(fmt.Errorf("it ended before it had %s", stage))
		case <-time.After(interval):
		}
	}
}

// startActiveMQ returns a fresh broker just as its listener starts.
func (t *trial) startActiveMQ() (*process, error) {
	p, err := t.startJava("java", "Hop", "drain")
	if err != nil {
		return nil, err
	}
	return p, t.awaitStage(p, "started", time.Millisecond)
}

func activeMQHop(t *trial) (figures, error) {
	if err := errors.Join(writeOrders(t.path("in.jsonl"), t.count), t.compileHop()); err != nil {
		return nil, err
	}
	if err := t.runJava("java", "Hop", "fill"); err != nil {
		return nil, err
	}
	p, err := t.startActiveMQ()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := t.awaitStage(p, "drained", pollInterval); err != nil {
		return nil, err
	}
	measured, err := throughput(t.count, began, p)
	if err != nil {
		return nil, err
	}
	p.kill()
	if err := t.runJava("java", "Hop", "dump"); err != nil {
		return nil, err
	}
	return measured, checkMappedFile(t.path("out.jsonl"), t.count)
}

func activeMQIdle(t *trial) (figures, error) {
	if err := t.compileHop(); err != nil {
		return nil, err
	}
	p, err := t.startActiveMQ()
	if err != nil {
		return nil, err
	}
	return idleFigures(p)
}
