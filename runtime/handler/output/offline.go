package output

import "github.com/flowd/flowd/plugins/api"

// CheckPath returns the failure of the file handler for a message's path, or
// nil, and touches no file.
func CheckPath(path api.Template) error {
	if _, err := placeOf(path); err != nil {
		return api.Reject(err)
	}
	return nil
}
