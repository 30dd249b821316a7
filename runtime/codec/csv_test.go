package codec

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const plainCSV = `"csv": {}`

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	const want = `[{"name":"Zoë","price":"1,5"},{"name":"5\" disk","price":""}]`
	tabbed := "name\tprice\r\nZoë\t1,5\r\n5\" disk\t\r\n"
	for _, c := range []struct {
		config CSV
		input  string
	}{
		{CSV{}, "name,price\nZoë,\"1,5\"\n\"5\"\" disk\",\n"},
		{CSV{}, "\ufeff\"name\",\"price\"\r\n\"Zoë\",\"1,5\"\r\n\"\",\"\"\r\n\"5\"\" disk\",\"\""},
		{CSV{}, "name;price\rZoë;1,5\r5\" disk;\r"},
		{CSV{}, tabbed},
		{CSV{}, "name, \"price\"\nZoë, \"1,5\"\n5\" disk, \n"},
		{CSV{}, "name|price\nZoë|1,5\n5\" disk|\n"},
		{CSV{}, "\n;;;\nname; price ;;\n\nZoë;1,5;;\n;;;\n  \n5\" disk;;;\n;;;\n"},
		{CSV{}, "\ufeffsep=:\r\nname:price\r\nZoë:1,5\r\n5\" disk:\r\n"},
		{CSV{SkipRows: 2}, "sep=;\r\nPrices, 2030\r\n\r\nname;price\r\nZoë;1,5\r\n5\" disk;\r\n"},
		{CSV{Charset: "latin1"}, "name;price\nZo\xeb;1,5\n5\" disk;\n"},
		{CSV{}, utf16(unicode.LittleEndian, tabbed)},
		{CSV{Charset: "UTF-16"}, utf16(unicode.BigEndian, tabbed)},
		{CSV{Charset: "utf-16be"}, utf16(unicode.BigEndian, tabbed)[2:]},
		{CSV{Charset: "latin1"}, "\ufeff" + tabbed},
		{CSV{Columns: []string{"name", "price"}}, "x;x\nZoë;1,5\n5\" disk;\n"},
		{CSV{Columns: []string{"name", "price"}, Header: new(false), Delimiter: ";"}, "Zoë;1,5\n5\" disk;\n"},
	} {
		if got, err := DecodeCSV(c.config, []byte(c.input), 0); string(got) != want {
			t.Errorf("%q gives %s, %v", c.input, got, err)
		}
	}
}

func TestAByteOrderMarkHoldsThroughCutsAndResumes(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		checkCuts(t, codecFrom(t, plainCSV), []byte(utf16(order, "a\tb\r\n1\t2\r\nbad\r\n3\t4\r\n")), []int{1})
	}
}

func TestCSVKeepsLineBreaksAndCountsLines(t *testing.T) {
	expectFrames(t, plainCSV, "a,b\r\n\"x\r\ny\",\"\n\r\"\r\n\r\n1,\x01\\\r\n", `2:{"a":"x\r\ny","b":"\n\r"}`, `7:{"a":"1","b":"\u0001\\"}`)
	expectFrames(t, plainCSV, "a, b\n1, \"x\ny\"\n", `2:{"a":"1","b":"x\ny"}`)
	expectFrames(t, plainCSV, "a,b\n 1, 2 \n", `2:{"a":" 1","b":" 2 "}`)
	expectFrames(t, `"csv": {"header": false}`, "1;2\n3\n", `1:["1","2"]`, `2:["3"]`)
	expectFrames(t, plainCSV, "a\n1\n\"2,5\"\n", `2:{"a":"1"}`, `3:{"a":"2,5"}`)
}

func TestCSVGoesOnAfterABadRow(t *testing.T) {
	for row, cause := range map[string]string{
		"1": "has 1 fields, but the header has 2", "1,2,3": "has 3 fields", "\xff,2": "charset",
		`"1"x,2`: "written twice", `"1,2`: "not closed",
	} {
		expectFrames(t, plainCSV, "a,b\r\n"+row+"\r\n3,4\r\n\"5\",6\r\n", "2!"+cause, `3:{"a":"3","b":"4"}`, `4:{"a":"5","b":"6"}`)
		expectFrames(t, plainCSV, "a,b\n"+row+"\n3,4", "2!"+cause, `3:{"a":"3","b":"4"}`)
	}
	const long = "333333333,4\n"
	good := `:{"a":"333333333","b":"4"}`
	expectFrames(t, `"csv": {"max_frame": 30}`, "a,b\n\"1,2\n"+long+long+long, "2!not closed", "3"+good, "4"+good, "5"+good)
}

func TestCSVNamesTheCauseOfABadHeader(t *testing.T) {
	expectFrames(t, plainCSV, "Report\n\na;b\n1;2\nTotal\n", "3!skip_rows", "4!skip_rows", "5!skip_rows")
	expectFrames(t, plainCSV, "Report,,\na,b,c\n1,,\n", "2!skip_rows", "3!skip_rows")
	expectFrames(t, plainCSV, "Report, May\na,b,c\n", "2!skip_rows")
	expectFrames(t, plainCSV, "a,b,a\n1,2,3\n", `1!columns 1 and 3 are both named "a"; set columns`, "2!both named")
	expectFrames(t, plainCSV, ",b\n1,2\n", "1!column 1 has no name; set columns", "2!has no name")
	expectFrames(t, plainCSV, "a,b,\n1,2,3\n", "2!column 3 has a value, but no name")
	expectFrames(t, plainCSV, "a;b,c\n1;2\n", "1!set delimiter", "2!set delimiter")
	expectFrames(t, plainCSV, "Stra\xdfe,b\n1,2\n", "1!not UTF-8; set charset", "2!charset")
	expectFrames(t, plainCSV, utf16(unicode.LittleEndian, "a,b")[2:], "1!set charset")
	expectFrames(t, `"csv": {"max_frame": 12}`, "a-very-long-name,b\n1,2\n3,4\n", "1!too large", "2!header", "3!header")
}

func TestCSVOutput(t *testing.T) {
	expectOutput(t, plainCSV, "!!b,a\n12345678901234567890.10,\"x,\"\"y\"\"\r\n\"\n,true\n!\"{\"\"k\"\":[1]}\",\n1,2\n3,\n4,\n",
		"not JSON", "5", `{"b":12345678901234567890.10,"a":"x,\"y\"\r\n"}`, `{"a":true}`, `{"c":1}`, `{"b":{"k": [1]},"a":null}`, `[1,2]`, `[{"b":3},{"b":4}]`, `[]`)
	expectOutput(t, `"csv": {"delimiter": ";", "columns": ["a", "b"], "header": false}`, "1,5;\n", `{"a":"1,5"}`)
	expectOutput(t, `"csv": {"charset": "windows-1252"}`, "!a\n\xeb\n", `{"b":"世"}`, `{"a":"ë"}`)
	expectOutput(t, `"csv": {"charset": "utf-16le"}`, utf16(unicode.LittleEndian, "a\n1\n2\n"), `{"a":1}`, `{"a":2}`)
}

func TestCSVEscapesFormulasButNotNumbers(t *testing.T) {
	for _, cell := range []string{"=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "-e1", "＝1"} {
		quoted := string(appendJSONString(nil, []byte(cell)))
		expectOutput(t, plainCSV, "'=k,n\n'"+cell+",1\n", `{"=k":`+quoted+`,"n":1}`)
		expectOutput(t, `"csv": {"escape_formulas": false}`, cell+",1\n", "["+quoted+",1]")
	}
	expectOutput(t, plainCSV, "-5,-5,+4930123456,+49 30 1234,-1.5e-3,-,a=b\n", `[-5,"-5","+4930123456","+49 30 1234","-1.5e-3","-","a=b"]`)
}

func TestWholePayloads(t *testing.T) {
	if got, err := EncodeCSV(CSV{}, []byte(`[{"a":1},{"b":2}]`), 0); string(got) != "a,b\n1,\n,2\n" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := DecodeCSV(CSV{}, []byte("a,b\n"), 0); string(got) != "[]" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := DecodeCSV(CSV{}, []byte("a,b\n1,2\n3\n"), 0); err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
		t.Errorf("got %v", err)
	}
	_, decodeErr := DecodeCSV(CSV{}, []byte("a\n"+strings.Repeat("1\n", 20)), 100)
	_, encodeErr := EncodeCSV(CSV{}, []byte(`[{"a":1},{"b":2},{"c":3}]`), 10)
	if decodeErr == nil || encodeErr == nil {
		t.Errorf("past the limit, got %v and %v", decodeErr, encodeErr)
	}
}
