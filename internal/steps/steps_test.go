package steps

import (
	"errors"
	"os"
	"regexp"
	"testing"

	"github.com/nodekeeper/nodekeeper/policy"
)

func TestEveryStepOfPolicyIsDescribed(t *testing.T) {
	source, err := os.ReadFile("../../policy/verdict.go")
	own, ownErr := os.ReadFile("steps.go")
	declared := regexp.MustCompile(`Step = "(.+)"`).FindAllSubmatch(append(source, own...), -1)
	if err = errors.Join(err, ownErr); err != nil || len(declared) != len(All) {
		t.Errorf("%d steps are declared, and %d are described: %v", len(declared), len(All), err)
	}
	for _, match := range declared {
		if step := policy.Step(match[1]); Of(step).Step != step {
			t.Errorf("%s is not described", step)
		}
	}
}
