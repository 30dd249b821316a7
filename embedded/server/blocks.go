package server

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"iter"
	"os"
	"path/filepath"
	"strconv"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/runtime/broker"
)

// This file reads the NATS server's own files. A stream's folder has its
// settings in meta.inf, their checksum in meta.sum, and its messages in
// msgs/N.blk. msgs/index.db sums those up, and is stale after a crash.
//
// A block is a run of entries, with numbers in little-endian order:
//
//	length (4) sequence (8) time (8) subject's length (2) subject
//	[header's length (4) header] data checksum (8)
const (
	entryHead    = 22
	checksumSize = highwayhash.Size64
	// hasHeader is set in an entry's length.
	hasHeader = 1 << 31
	// An entry with one of these in its sequence holds no message. A tombstone
	// says that the message of that sequence is trimmed.
	erasedBit, tombstoneBit = 1 << 63, 1 << 62
)

func newChecksum(key string) hash.Hash64 {
	sum := sha256.Sum256([]byte(key))
	checksum, _ := highwayhash.New64(sum[:]) // The key has the right length.
	return checksum
}

// entry is a part of a block: a pack, a tombstone, or bytes that are damaged.
type entry struct {
	start, end int
	damaged    bool
	// tombstone or number is the sequence of a JetStream message, or both are 0.
	tombstone, number uint64
	pack              broker.Pack
	// batch is the number of the first pack of its atomic batch, if it is in
	// one, and commits says that it is the last.
	batch   uint64
	commits bool
}

// entries yields all of a block. Past damage it goes on at the next pack.
func entries(stream string, block int, data []byte) iter.Seq[entry] {
	checksum, subject := newChecksum(stream+"-"+strconv.Itoa(block)), []byte("flowd.store."+stream)
	return func(yield func(entry) bool) {
		for at := 0; at < len(data); {
			found, sound := readEntry(data, at, checksum)
			if !sound {
				found = entry{start: at, end: nextPack(data, at, subject, checksum), damaged: true}
			}
			if at = found.end; !yield(found) {
				return
			}
		}
	}
}

// nextPack returns where the first sound entry after from starts that has the
// subject, or else the end of data.
func nextPack(data []byte, from int, subject []byte, checksum hash.Hash64) int {
	for at := from + 1; at+entryHead < len(data); at++ {
		distance := bytes.Index(data[at+entryHead:], subject)
		if distance < 0 {
			break
		}
		at += distance
		if _, sound := readEntry(data, at, checksum); sound {
			return at
		}
	}
	return len(data)
}

func readEntry(data []byte, at int, checksum hash.Hash64) (e entry, sound bool) {
	le := binary.LittleEndian
	if data = data[at:]; len(data) < entryHead+checksumSize {
		return e, false
	}
	length, subjectEnd := int(le.Uint32(data)&^hasHeader), entryHead+int(le.Uint16(data[20:]))
	start, end := subjectEnd, length-checksumSize
	if le.Uint32(data)&hasHeader != 0 {
		start += 4
	}
	if length > len(data) || start > end {
		return e, false
	}
	checksum.Reset()
	checksum.Write(data[4:20])
	checksum.Write(data[entryHead:subjectEnd])
	checksum.Write(data[start:end])
	if checksum.Sum64() != le.Uint64(data[end:]) {
		return e, false
	}
	e = entry{start: at, end: at + length}
	sequence := le.Uint64(data[4:])
	if sequence&tombstoneBit != 0 {
		e.tombstone = sequence &^ tombstoneBit
	}
	if sequence&(tombstoneBit|erasedBit) != 0 || sequence == 0 {
		return e, true
	}
	if start > subjectEnd {
		// The checksum leaves out the header's length.
		size := int64(le.Uint32(data[subjectEnd:]))
		if size > int64(end-start) {
			return e, false
		}
		header, err := nats.DecodeHeadersMsg(data[start:][:size])
		if err != nil {
			return e, false
		}
		if n, _ := strconv.ParseUint(header.Get("Nats-Batch-Sequence"), 10, 64); n > 0 {
			e.batch, e.commits = sequence-n+1, header.Get("Nats-Batch-Commit") != ""
		}
		start += int(size)
	}
	number, n := binary.Uvarint(data[start:end])
	pack, err := broker.ReadPack(data[start+max(n, 0) : end])
	e.number, e.pack = sequence, pack
	return e, number == sequence && err == nil
}

// metaIsSound says whether the server will take a stream's settings.
func metaIsSound(folder string) (bool, error) {
	meta, err := os.ReadFile(filepath.Join(folder, "meta.inf"))
	if err != nil {
		return false, err
	}
	want, err := os.ReadFile(filepath.Join(folder, "meta.sum"))
	checksum := newChecksum(filepath.Base(folder))
	checksum.Write(meta)
	return hex.EncodeToString(checksum.Sum(nil)) == string(want), err
}

func indexFile(folder string) string { return filepath.Join(folder, "msgs", "index.db") }

// indexed returns the first and last pack that a stream had at some time, or 0
// and 0 if its index is of no use. The server then makes a new one.
func indexed(folder string) (first, last uint64) {
	const magicAndVersion = 2
	data, _ := os.ReadFile(indexFile(folder))
	end := len(data) - checksumSize
	if end < magicAndVersion {
		return 0, 0
	}
	checksum := newChecksum(filepath.Base(folder))
	if checksum.Write(data[:end]); checksum.Sum64() != binary.LittleEndian.Uint64(data[end:]) {
		return 0, 0
	}
	// Messages, bytes, the first sequence, its time, and the last sequence.
	var fields [5]uint64
	numbers := bytes.NewReader(data[magicAndVersion:end])
	for i := range fields {
		fields[i], _ = binary.ReadUvarint(numbers)
	}
	return fields[2], fields[4]
}
