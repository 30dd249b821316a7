package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"time"
)

const activeMQName = "ActiveMQ + Spring"

//go:embed Hop.java
var hopJava string

var activeMQJava = javaPeer{
	name: "ActiveMQ", packages: "libactivemq-java libspring-jms-java libjackson2-databind-java",
	libraries: `activemq-broker activemq-client activemq-kahadb-store activemq-openwire-legacy activemq-protobuf
		hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec slf4j-api slf4j-nop commons-logging
		spring3-jms spring3-core spring3-beans spring3-context spring3-transaction jackson-core jackson-databind jackson-annotations`,
}

// activeMQ is much the slowest, so it gets fewer messages: still enough for
// the JVM's warming up to be a small part.
func activeMQ(run runner) contender {
	return contender{name: activeMQName, run: run, scale: 0.06, needs: activeMQJava.missing}
}

func (t *trial) compileHop() error { return activeMQJava.compile(t, "Hop.java", hopJava) }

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
	p, err := activeMQJava.start(t, "java", "Hop", "drain")
	if err != nil {
		return nil, err
	}
	return p, t.awaitStage(p, "started", time.Millisecond)
}

func activeMQHop(t *trial) (figures, error) {
	if err := errors.Join(writeOrders(t.path("in.jsonl"), t.count), t.compileHop()); err != nil {
		return nil, err
	}
	if err := activeMQJava.run(t, "java", "Hop", "fill"); err != nil {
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
	if err := activeMQJava.run(t, "java", "Hop", "dump"); err != nil {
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
