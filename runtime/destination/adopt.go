package destination

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/store"
)

// Recovered names the subscription that gets a topic's messages when a damaged
// store no longer says which subscriptions it had.
const Recovered = "recovered"

// topicLog matches the logs that a topic's subscriptions share.
var topicLog = regexp.MustCompile(`^(topic\.[^/]+)(/p\d)?$`)

// Adopt is for store.Assess. It sees to it that each log has its cursors and
// each cursor its subscription, so that all that may be unfinished is delivered.
// It returns the subscriptions that it made, as "topic.NAME/SUBSCRIPTION".
func Adopt(s *store.Store) (made []string) {
	for _, log := range s.Logs("") {
		var names []string
		for _, cursor := range log.Cursors() {
			names = append(names, cursor.Name())
		}
		match := topicLog.FindStringSubmatch(log.Name())
		if match == nil {
			// The marks of a dedupe handler are only passing through.
			if passing := strings.Contains(log.Name(), "/seen/") && !strings.HasSuffix(log.Name(), IDsSuffix); names == nil && !passing {
				log.Rewound("")
			}
			continue
		}
		prefix := SubscriptionKey + match[1] + "/"
		for _, key := range s.Keys(prefix) {
			if name := key[len(prefix):]; !slices.Contains(names, name) {
				names = append(names, log.Rewound(name).Name())
			}
		}
		if names == nil {
			names = append(names, log.Rewound(Recovered).Name())
		}
		for _, name := range names {
			if s.Get(prefix+name) == nil {
				terms, _ := json.Marshal(Terms{Name: name}) // It holds only strings.
				s.Put(prefix+name, terms)
				made = append(made, match[1]+"/"+name)
			}
		}
	}
	return made
}
