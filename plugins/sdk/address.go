package sdk

import "strings"

// StrayAt says whether a URL has an @ past its host, as when a password holds a
// /, ? or # that is not percent-encoded. A parser then takes part of the password
// for the port or the path, and errors would show it. An @ in the value of a
// query's parameter is in its place, once there is a path.
func StrayAt(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		return false
	}
	if rest = rest[end:]; rest[0] == '/' {
		if path, query, _ := strings.Cut(rest, "?"); strings.Contains(query, "=") {
			name, _, _ := strings.Cut(query, "=")
			rest = path + name
		}
	}
	return strings.Contains(rest, "@")
}
