package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

type bearer struct {
	Token  string `json:"token" flowd:"required,secret"`
	Scheme string `json:"scheme" default:"Bearer"`
}

type auth struct {
	Bearer *bearer `json:"bearer"`
}

type common struct {
	Text string `json:"text" default:"hi" enum:"hi,ho" doc:"A word." excludes:"any"`
}

type everything struct {
	common
	Maybe    *string            `json:"maybe" flowd:"fixed,path"`
	Flag     bool               `json:"flag"`
	Count    int64              `json:"count" default:"3"`
	Small    uint16             `json:"small" min:"1"`
	Ratio    float64            `json:"ratio"`
	Exact    json.Number        `json:"exact"`
	Wait     time.Duration      `json:"wait" default:"1d"`
	Size     api.Size           `json:"size" default:"1KiB"`
	At       time.Time          `json:"at"`
	Any      json.RawMessage    `json:"any"`
	URL      api.Template       `json:"url"`
	List     []string           `json:"list" default:"[\"a\",\"b\"]"`
	Map      map[string]*string `json:"map"`
	Auth     auth               `json:"auth" flowd:"choice" default:"bearer"`
	Untagged int
	Skipped  int `json:"-"`
}

func TestFieldsOf(t *testing.T) {
	fields := api.FieldsOf[everything]()
	var kinds []string
	for _, field := range fields {
		kinds = append(kinds, field.Name+":"+string(field.Type.Kind))
	}
	want := "text:string maybe:string flag:bool count:int small:int ratio:number exact:number wait:duration size:size at:time any:any url:template list:list map:map auth:choice"
	if got := strings.Join(kinds, " "); got != want {
		t.Fatalf("got %s", got)
	}
	text := api.Field{Name: "text", Doc: "A word.", Type: api.Type{Kind: api.KindString}, Default: "hi", Enum: []string{"hi", "ho"}, Excludes: []string{"any"}}
	token := fields[14].Type.Fields[0].Type.Fields[0]
	if !reflect.DeepEqual(fields[0], text) || !fields[1].Fixed || !fields[1].Path || !fields[13].Type.Elem.Nullable || !token.Required || !token.Secret {
		t.Errorf("got %+v", fields)
	}
	if small := fields[4]; small.Min != "1" || small.Max != "65535" {
		t.Errorf("a uint16 of at least 1 may be from %q to %q", small.Min, small.Max)
	}
}

func TestDefaults(t *testing.T) {
	want := &everything{common: common{"hi"}, Count: 3, Wait: 24 * time.Hour, Size: 1024, List: []string{"a", "b"}, Auth: auth{&bearer{Scheme: "Bearer"}}}
	if got := api.Defaults[everything](); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesInAConfigStructPanic(t *testing.T) {
	for want, describe := range map[string]func() []api.Field{
		"cannot have the type []uint8": api.FieldsOf[struct {
			B []byte `json:"b"`
		}],
		`"soon" is not a duration`: api.FieldsOf[struct {
			D time.Duration `json:"d" default:"soon"`
		}],
		`"secrte" is not one of`: api.FieldsOf[struct {
			S string `json:"s" flowd:"secrte"`
		}],
		`"5" is not a duration`: api.FieldsOf[struct {
			D time.Duration `json:"d" max:"5"`
		}],
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %s", got, want)
				}
			}()
			describe()
		}()
	}
}

func TestBinderKeepsMessagesApart(t *testing.T) {
	config := api.Config{Fixed: []byte(`{"count":1,"list":["x","y"]}`), PerMessage: []string{"maybe", "flag", "count", "any", "list"}}
	binder, err := api.NewBinder[everything](config)
	if err != nil {
		t.Fatal(err)
	}
	var scratch everything
	got, err := binder.Bind([]api.Arg{[]byte("\xff"), []byte("true"), []byte("9223372036854775807"), []byte("0.10"), []byte(`["z"]`)}, &scratch)
	if want := (&everything{Maybe: new("\xff"), Flag: true, Count: 1<<63 - 1, Any: []byte("0.10"), List: []string{"z"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = binder.Bind(make([]api.Arg, 5), &scratch)
	if want := (&everything{Count: 1, List: []string{"x", "y"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("with nulls, got %+v, %v", got, err)
	}

	_, err = binder.Bind([]api.Arg{nil, nil, []byte("1.5"), nil, nil}, nil)
	setting, _ := errors.AsType[*api.SettingError](err)
	if kind, _ := api.Classify(err); kind != api.Rejected || setting == nil || setting.Name != "count" {
		t.Errorf("a wrong value gave %v", err)
	}
	if _, err := binder.Bind(nil, nil); err == nil {
		t.Error("too few values were accepted")
	}
	if _, err := api.NewBinder[everything](api.Config{PerMessage: []string{"nope"}}); err == nil {
		t.Error("an unknown setting was accepted")
	}
}
