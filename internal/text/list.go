package text

import (
	"fmt"
	"strings"
)

// FewOf lists the first few, and counts the rest.
func FewOf(items []string) string {
	const most = 3
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
