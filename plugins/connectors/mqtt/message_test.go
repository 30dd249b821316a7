package mqtt

import "testing"

// Any text travels in a property, and any topic is also a filter.
func FuzzText(f *testing.F) {
	for _, text := range []string{"a/b", "a/+/#", "\x00\xff", escapeMark + "YQ==", "\ufdd0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if sent := escape(text); !carriable(sent) || unescape(sent) != text {
			t.Fatalf("%q went as %q, and came back as %q", text, sent, unescape(sent))
		}
		if err := checkFilter(text); err != nil && checkTopic(text) == nil {
			t.Fatalf("the topic %q is no filter: %v", text, err)
		}
	})
}
