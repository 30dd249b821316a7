package broker

import (
	"encoding/hex"
	"reflect"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

func unpack(data []byte, from uint64) (records []*Record, err error) {
	pack, err := ReadPack(data)
	if err != nil {
		return nil, err
	}
	for record, err := range pack.Records(from) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

var everyField = []*Record{{Seq: 7}, {
	Seq: 8, ID: "i", Body: []byte("b"), Headers: api.Headers{{}, {Name: "n", Value: "v"}}, Timestamp: time.Unix(1, 2), Priority: 9,
	CorrelationID: "c", ReplyTo: "r", ExpiresAt: time.Unix(1<<40, 0), Sender: "s", Dedupe: "d",
	Settles: Receipt{Cursor: "q#", Seq: 300, Also: "\x01", Size: 5}, Due: time.Unix(-1, 0), Until: time.Unix(0, 0), Note: &Note{Attempts: 2},
}}

// Data folders and backups hold these bytes, so they may never change meaning.
const everyFieldStored = "070200000000731201691a0c01000000000000000200000020092a002a016e3201763a01634201724a0c0000000000010000000000005201735a01646202" +
	"712368ac0270057a010182010cffffffffffffffff000000008a010c00000000000000000000000092010e7b22617474656d707473223a327d0a0162"

func TestPacksKeepTheirFormat(t *testing.T) {
	written, rest, err := AppendPack(nil, 7, everyField)
	if got := hex.EncodeToString(written); got != everyFieldStored || len(rest) > 0 || err != nil {
		t.Fatalf("wrote %s, left %d, %v", got, len(rest), err)
	}
	for skipped := range 3 {
		got, err := unpack(written, 7+uint64(skipped))
		if want := append([]*Record(nil), everyField[skipped:]...); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("skipping %d gave %+v, %v", skipped, got, err)
		}
	}
	for cut := range written {
		if _, err := unpack(written[:cut], 0); err == nil {
			t.Errorf("the first %d bytes passed for a pack", cut)
		}
	}
}

func FuzzReadPack(f *testing.F) {
	seed, _ := hex.DecodeString(everyFieldStored)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var stored [2]string
		for i := range stored {
			records, err := unpack(data, 0)
			if err != nil && i > 0 {
				t.Fatalf("a pack that was written cannot be read: %v", err)
			}
			if err != nil {
				return
			}
			if data, _, err = AppendPack(nil, 1, records); err != nil {
				return // JSON has no year past 9999.
			}
			stored[i] = string(data)
		}
		if stored[0] != stored[1] {
			t.Errorf("%q was written again as %q", stored[0], stored[1])
		}
	})
}
