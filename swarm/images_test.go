package swarm

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
)

func TestImageVolumesAreKnownOrAnError(t *testing.T) {
	client, _, engine := connect(t)
	for image, body := range map[string]string{
		"postgres:16": `{"Config": {"Volumes": {"/var/lib/postgresql/data": {}}}}`,
		"nginx:1":     `{"Config": {"Volumes": null}}`,
		"partial:1":   `{"Id": "sha256:1"}`,
	} {
		engine.Answer("GET /images/"+image+"/json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	for image, want := range map[string][]string{"postgres:16": {"/var/lib/postgresql/data"}, "nginx:1": nil} {
		if got, err := client.ImageVolumes(t.Context(), image); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gives %q, %v", image, got, err)
		}
	}
	for _, image := range []string{"partial:1", "absent:1", ""} {
		if _, err := client.ImageVolumes(t.Context(), image); err == nil {
			t.Errorf("%q is taken to have no volume", image)
		}
	}
}
