package steps

import (
	"os"
	"regexp"
	"testing"

	"github.com/nodekeeper/nodekeeper/policy"
)

func TestEveryStepOfPolicyIsDescribed(t *testing.T) {
	source, err := os.ReadFile("../../policy/verdict.go")
	declared := regexp.MustCompile(`Step = "(.+)"`).FindAllSubmatch(source, -1)
	if err != nil || len(declared) != len(All)-1 {
		t.Errorf("policy declares %d steps, and %d are described besides the rollback: %v", len(declared), len(All)-1, err)
	}
	for _, match := range declared {
		if step := policy.Step(match[1]); Of(step).Step != step {
			t.Errorf("%s is not described", step)
		}
	}
}
