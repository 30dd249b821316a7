package main

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func mappedLine(id int) string {
	o := newOrder(id)
	return fmt.Sprintf(`{"vip":%t,"id":%d,"who":%q,"region":%q,"total":%d.%02d}`+"\n",
		o.tier == "gold", id, strings.ToUpper(o.name), o.region, 2*o.cents/100, 2*o.cents%100)
}

func TestCheckerFindsEachFault(t *testing.T) {
	first, second := mappedLine(0), mappedLine(1)
	for text, want := range map[string]string{
		second + first:                 "<nil>",
		first:                          "1 orders never came out",
		first + second + second:        "came out twice",
		first + second + mappedLine(2): "should not have come out",
		first + strings.Replace(second, `"total":`, `"total":1`, 1): "is wrong",
		first + strings.ToLower(second):                             "is wrong",
		first + string(newOrder(1).json()):                          "is wrong",
	} {
		if err := newChecker(2, mapped, nil).lines(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngave %v, want %s", text, err, want)
		}
	}

	ordered := newChecker(2*laneRun, mapped, nil)
	ordered.order = byPriority
	if err := ordered.lines(strings.NewReader(first + mappedLine(laneRun))); !strings.Contains(fmt.Sprint(err), "out of turn") {
		t.Errorf("a lower priority first gave %v", err)
	}
	body := newOrder(7).json()
	if _, right := uppercased(body); right {
		t.Error("an unchanged order passed as upper-cased")
	}
	if o, right := uppercased(bytes.ToUpper(body)); !right || o.id != 7 {
		t.Error("an upper-cased order did not pass")
	}
}

func TestOrdersAreAbout280Bytes(t *testing.T) {
	total := 0
	for id := range 1000 {
		total += len(newOrder(100_000 + id).json())
	}
	if mean := total / 1000; mean < 270 || mean > 300 {
		t.Errorf("the mean is %d bytes", mean)
	}
}

func TestVerdicts(t *testing.T) {
	own := figures{rate: 90, peakMemory: 40}
	for _, test := range []struct {
		target target
		other  figures
		want   string
	}{
		{target{metric: rate, least: 3, of: "peer"}, figures{rate: 30}, "3.00×\tmet"},
		{target{metric: rate, least: 3, of: "peer"}, figures{rate: 31}, "2.90×\tMISSED"},
		{target{metric: rate, least: 3, of: "peer"}, nil, "-\tnot measured"},
		{target{metric: peakMemory, most: 35}, nil, "40 MB\tMISSED"},
		{target{metric: idleCPU, most: 1}, nil, "-\tnot measured"},
	} {
		if got := test.target.judge(own, test.other); !strings.HasSuffix(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.target, got, test.want)
		}
	}
}

func TestChoosingAVariantAddsThePlainHop(t *testing.T) {
	if chosen, err := choose(workloads(), "retry"); err != nil || len(chosen) != 2 || chosen[0].name != plainHop {
		t.Errorf("got %d workloads, %v", len(chosen), err)
	}
	if _, err := choose(workloads(), "hops"); err == nil {
		t.Error("an unknown name was accepted")
	}
}

func FuzzReadAnswer(f *testing.F) {
	f.Add("HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\n{}")
	f.Add("HTTP/1.1 429 Too Many Requests\r\nContent-Length: 0\r\n\r\n")
	f.Add("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
	f.Fuzz(func(t *testing.T, answer string) {
		good := strings.HasPrefix(answer, "HTTP/1.1 2") && strings.Contains(answer, "Content-Length:")
		if readAnswer(bufio.NewReader(strings.NewReader(answer))) == nil && !good {
			t.Errorf("%q passed as a success", answer)
		}
	})
}

func TestAWorkloadIsJudgedByThePeersOfTheOneBefore(t *testing.T) {
	chosen, err := choose(workloads(), "plugin-python")
	if err != nil || len(chosen) != 2 {
		t.Fatalf("got %d workloads, %v", len(chosen), err)
	}
	var all report
	all.add(chosen[0], []result{{flowdName, figures{rate: 900}}, {bentoUnsynced, figures{rate: 100}}})
	all.add(chosen[1], []result{{flowdName, figures{rate: 90}}})
	if got := all.verdicts[1]; !strings.Contains(got, "0.90×\tMISSED") {
		t.Errorf("the verdict is %q", got)
	}
}

func TestTheChartShowsWhatWasMeasured(t *testing.T) {
	results := map[string][]result{}
	for _, group := range charted {
		if _, err := drawChart(results, ""); err == nil {
			t.Errorf("it was drawn without %s", group.workload)
		}
		results[group.workload] = []result{{flowdName, figures{rate: 12_345}}, {"A & B", figures{rate: 49_380}}}
	}
	svg, err := drawChart(results, "2 cores")
	if err := errors.Join(err, xml.Unmarshal([]byte(svg), new(struct{}))); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{">12,300<", ">49,400<", `width="105"`, `width="420"`} {
		if strings.Count(svg, want) != len(charted) {
			t.Errorf("each group should have %s:\n%s", want, svg)
		}
	}
}
