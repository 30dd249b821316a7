package jetstream

import (
	"bytes"
	"testing"
)

func FuzzPieces(f *testing.F) {
	f.Add([]byte("\x07a pack of records"), uint8(4))
	f.Add([]byte{0, 9, 8, 2, 'x'}, uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		if p, ok := readPiece(data); ok {
			_, _ = openPack(p)
		}
		if size == 0 || len(data) <= int(size) || len(data) > mostPacks {
			return
		}
		var joined []byte
		messages := cutPack(data, 7, int(size))
		for i, message := range messages {
			p, ok := readPiece(message)
			if !ok || p.number != uint64(7+i) || p.first != 7 || p.count != uint64(len(messages)) {
				t.Fatalf("piece %d is %+v", i, p)
			}
			joined = append(joined, p.data...)
		}
		if !bytes.Equal(joined, data) {
			t.Fatalf("%q comes back as %q", data, joined)
		}
	})
}
