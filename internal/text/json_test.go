package text

import (
	"encoding/json"
	"testing"
)

func TestJSONForTerminalKeepsValuesAndLayout(t *testing.T) {
	const name = "é\x7f\u009b\u202e\U000e0001\x1b\\"
	document, err := json.MarshalIndent([]string{name}, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	safe := JSONForTerminal(document)
	if want := "[\n\t" + `"é\u007f\u009b\u202e\udb40\udc01\u001b\\"` + "\n]"; string(safe) != want {
		t.Errorf("got %q, want %q", safe, want)
	}
	var read []string
	if err := json.Unmarshal(safe, &read); err != nil || read[0] != name {
		t.Errorf("it reads back as %q, %v", read, err)
	}
}
