package flowtest

import (
	"encoding/xml"
	"fmt"
	"strings"
)

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Time     string `xml:"time,attr"`
	seconds  float64
}

func (c *junitCounts) add(result Result) {
	if c.Tests++; result.Failure != nil {
		c.Failures++
	}
	c.seconds += result.Seconds
	c.Time = fmt.Sprintf("%.3f", c.seconds)
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Line    int           `xml:"line,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
	Log     string        `xml:"system-err,omitempty"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Explain returns a failed test's failure as lines, with its file and line.
func (r Result) Explain() string {
	return strings.TrimSpace(fmt.Sprintf("%s:%d: %s\n%s", r.File, r.Failure.Line, r.Failure.Summary, r.Failure.Detail))
}

// JUnit returns the results as JUnit XML, with a suite for each file.
func JUnit(results []Result) ([]byte, error) {
	var report struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []*junitSuite `xml:"testsuite"`
	}
	report.Time = "0"
	byFile := map[string]*junitSuite{}
	for _, result := range results {
		suite := byFile[result.File]
		if suite == nil {
			suite = &junitSuite{Name: result.File}
			byFile[result.File], report.Suites = suite, append(report.Suites, suite)
		}
		one := junitCase{Name: result.Name, Class: result.File, File: result.File, Line: result.Line, Time: fmt.Sprintf("%.3f", result.Seconds), Log: result.Log}
		if result.Failure != nil {
			one.Failure = &junitFailure{Message: result.Failure.Summary, Text: result.Explain()}
		}
		suite.Cases = append(suite.Cases, one)
		suite.add(result)
		report.add(result)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	return []byte(xml.Header + string(text) + "\n"), err
}
