package report

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

func TestFoldedCommandMeansTheSameToAShell(t *testing.T) {
	words := slices.Repeat([]string{"plain", "two  spaces", "it's $HOME", `back\ slash`, ""}, 10)
	var printed strings.Builder
	NewPrinter(&printed).Command(text.ShellCommand(append([]string{"printf", "%s|"}, words...)...))
	got, err := exec.CommandContext(t.Context(), "sh", "-c", printed.String()).Output()
	if err != nil || string(got) != strings.Join(words, "|")+"|" || strings.Count(printed.String(), "\n") < 5 {
		t.Errorf("%v: %s, from\n%s", err, got, &printed)
	}
}
