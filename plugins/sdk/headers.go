package sdk

import (
	"slices"
	"strconv"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// IDHeader carries a message's id over a protocol that has no field for one, so
// that its receiver can tell a repeat.
const IDHeader = "flowd_id"

// Distinct makes a message's headers of a list in which names may repeat, in
// any letter case. The second "tag" becomes "tag~2", and so on. It changes list.
func Distinct(list []api.Header) api.Headers {
	const few = 16 // Up to here, comparing each pair costs less than a map.
	repeats := len(list) > few
	for i := 1; i < len(list) && !repeats; i++ {
		repeats = slices.ContainsFunc(list[:i], func(h api.Header) bool { return strings.EqualFold(h.Name, list[i].Name) })
	}
	if !repeats {
		return list
	}
	uses := make(map[string]int, len(list))
	for i, header := range list {
		folded := strings.ToLower(strings.ToUpper(header.Name))
		for key := folded; ; {
			if uses[key] == 0 {
				uses[key] = 1
				break
			}
			uses[folded]++
			suffix := "~" + strconv.Itoa(uses[folded])
			key, list[i].Name = folded+suffix, header.Name+suffix
		}
	}
	return list
}

// Repeated undoes Distinct for one of the headers' names, for a protocol in
// which names may repeat.
func Repeated(headers api.Headers, name string) string {
	if at := strings.LastIndexByte(name, '~'); at >= 0 {
		if n, err := strconv.ParseUint(name[at+1:], 10, 32); err == nil && n > 1 {
			if _, found := headers.Get(name[:at]); found {
				return name[:at]
			}
		}
	}
	return name
}
