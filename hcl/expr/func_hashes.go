package expr

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"

	"github.com/google/uuid"
)

func hashFunctions() []function {
	inHex, inBase64 := hex.EncodeToString, base64.StdEncoding.EncodeToString
	return []function{
		define("md5(data string) string", "Gives the MD5 hash in hexadecimal.", digest(md5.New, inHex)),
		define("sha1(data string) string", "Gives the SHA-1 hash in hexadecimal.", digest(sha1.New, inHex)),
		define("sha256(data string) string", "Gives the SHA-256 hash in hexadecimal.", digest(sha256.New, inHex)),
		define("sha512(data string) string", "Gives the SHA-512 hash in hexadecimal.", digest(sha512.New, inHex)),
		define("base64sha256(data string) string", "Gives the SHA-256 hash in Base64.", digest(sha256.New, inBase64)),
		define("base64sha512(data string) string", "Gives the SHA-512 hash in Base64.", digest(sha512.New, inBase64)),
		define("hmacsha1(key string, data string) string", "Gives the HMAC-SHA-1 in hexadecimal.", signature(sha1.New, inHex)),
		define("hmacsha256(key string, data string) string", "Gives the HMAC-SHA-256 in hexadecimal.", signature(sha256.New, inHex)),
		define("hmacsha512(key string, data string) string", "Gives the HMAC-SHA-512 in hexadecimal.", signature(sha512.New, inHex)),
		define("base64hmacsha256(key string, data string) string", "Gives the HMAC-SHA-256 in Base64.", signature(sha256.New, inBase64)),
		define("uuid() string", "Gives a new random UUID, also when a message is retried. Only per message.",
			func(*frame, []Value) (Value, error) { return String(uuid.NewString()), nil }).with(varies),
		define("uuidv5(namespace string, name string) string",
			"Gives the UUID of a name. The namespace is `dns`, `url`, `oid`, `x500` or a UUID.", nameUUID),
	}
}

func hashValue(h hash.Hash, data string, encode func([]byte) string) Value {
	h.Write(asBytes(data))
	return String(encode(h.Sum(nil)))
}

func digest(algorithm func() hash.Hash, encode func([]byte) string) implementation {
	return func(_ *frame, args []Value) (Value, error) { return hashValue(algorithm(), args[0].text, encode), nil }
}

func signature(algorithm func() hash.Hash, encode func([]byte) string) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		return hashValue(hmac.New(algorithm, asBytes(args[0].text)), args[1].text, encode), nil
	}
}

func nameUUID(_ *frame, args []Value) (Value, error) {
	namespace, named := map[string]uuid.UUID{
		"dns": uuid.NameSpaceDNS, "url": uuid.NameSpaceURL, "oid": uuid.NameSpaceOID, "x500": uuid.NameSpaceX500,
	}[args[0].text]
	if !named {
		var err error
		if namespace, err = uuid.Parse(args[0].text); err != nil {
			return Value{}, mismatch("dns, url, oid, x500 or a UUID", args[0])
		}
	}
	return String(uuid.NewSHA1(namespace, asBytes(args[1].text)).String()), nil
}
