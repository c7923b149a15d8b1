package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/policy"
)

func TestGroupLimits(t *testing.T) {
	for values, want := range map[string]string{
		"a=b = 0 : 5": "[{a=b 0 5}]", "a": "GROUP=LEAST:GREATEST", "=1:2": "GROUP=LEAST:GREATEST", "a=3": "GROUP=LEAST:GREATEST",
		"a=-1:2": "the least size of a", "a=0:0": "the greatest size of a", "a=5:2": "as in a=2:5", "a=1:2,a=1:3": "twice",
	} {
		if got := fmt.Sprint(groupLimits(strings.Split(values, ","))); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", values, got, want)
		}
	}
}

func TestUnknownGroupIsRefusedUnlessASearchMayFindIt(t *testing.T) {
	s := &Settings{AWS: AWS{Groups: []string{"workers"}}}
	s.Policy.Scale.Groups = []policy.GroupLimits{{Name: "wrokers"}}
	if err := s.checkScaledGroups(); err == nil || !strings.Contains(err.Error(), `scale.groups names "wrokers", but the configured groups are workers`) {
		t.Errorf("got %v", err)
	}
	s.AWS.Tags = map[string]string{"Swarm": "prod"}
	if err := s.checkScaledGroups(); err != nil {
		t.Error(err)
	}
}
