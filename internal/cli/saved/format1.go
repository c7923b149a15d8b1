package saved

// Format 1 has the swarm under the same names as format 2, with capitals. In place of the providers' answers it has
// a tape of each cloud's own, so it is converted by running today's providers on those.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/claim"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// AnyClaim fits every node. A plan has the answers that it calls for, so that a replay can take any other.
var AnyClaim = claim.Set{"*"}

func format1Object(p *Plan, tapes *map[string]tape) object {
	snapshot := snapshotObject(&p.Swarm.Snapshot)
	for _, name := range []string{"Surveys", "ContradictedSince", "ClockSteppedFrom"} { // none was ever filled
		snapshot[name] = ignored()
	}
	fields := planObject(p)
	fields["swarm"] = object{"time": &p.Swarm.Time, "snapshot": snapshot, "errors": values(&p.Swarm.Errors)}
	fields["clouds"] = keyed(tapes, tapeObject, asText)
	return fields
}

// convertTapes gives the plan its surveys.
func (p *Plan) convertTapes(ctx context.Context, tapes map[string]tape) error {
	var providers []cloud.Provider
	// Azure comes first, as it does in a live plan.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(tapes))) {
		provider, err := providerOn(name, tapes[name])
		if err != nil {
			return fmt.Errorf("its reading of the cloud %.40q is damaged: %w", name, err)
		}
		providers = append(providers, provider)
	}
	p.Swarm.Snapshot.Surveys, _ = cloud.NewReader(providers...).Read(ctx, cloud.Request{
		Nodes:   p.Swarm.Snapshot.Nodes,
		Claims:  AnyClaim,
		Clock:   func() time.Time { return p.Swarm.Time },
		All:     true,
		Notices: len(tapes[aws.Name].questions("SpotStatuses ")) > 0,
	})
	return ctx.Err()
}

func providerOn(name string, t tape) (cloud.Provider, error) {
	switch name {
	case azure.Name:
		return azureProviderOn(t)
	case aws.Name:
		return awsProviderOn(t)
	default:
		return nil, errors.New("format 1 has no such cloud")
	}
}

// tape is a cloud's answers, by question.
type tape struct {
	scope   json.RawMessage
	time    time.Time // on the cloud's clock
	answers map[string]answer
}

type answer struct {
	value json.RawMessage
	err   *tapedError
}

// tapedError reads as the error did, and is still the cloud's own answer if that was.
type tapedError struct {
	text   string
	answer *cloud.Error
}

func (e *tapedError) Error() string { return e.text }

func (e *tapedError) Unwrap() error {
	if e.answer == nil {
		return nil
	}
	return e.answer
}

func tapeObject(t *tape) object {
	return object{"scope": &t.scope, "time": &t.time, "answers": keyed(&t.answers, answerObject, asText)}
}

func answerObject(a *answer) object {
	return object{"value": &a.value, "error": optional(&a.err, tapedErrorObject)}
}

func tapedErrorObject(e *tapedError) object {
	return object{"text": &e.text, "answer": optional(&e.answer, refusalObject)}
}

func refusalObject(e *cloud.Error) object {
	return object{
		"Result":     &e.Result,
		"Status":     &e.Status,
		"Code":       &e.Code,
		"Message":    &e.Message,
		"Permission": &e.Permission,
		"RetryAfter": &e.RetryAfter,
	}
}

// Now is the cloud's time, which has stopped.
func (t tape) Now() time.Time { return t.time }

// ask reads the answer to a question. A missing one is an error: it must never read as "there is no such machine".
func (t tape) ask(question string, into any) error {
	kept, found := t.answers[question]
	if !found {
		return lacks("the answer to " + question)
	}
	if err := decode(kept.value, into); err != nil {
		return fmt.Errorf("the saved answer to %.200s is damaged: %w", question, err)
	}
	if kept.err != nil {
		return kept.err
	}
	return nil
}

func askList[T any](t tape, question string, describe func(*T) object) (items []T, err error) {
	err = t.ask(question, list(&items, describe))
	return items, err
}

// questions lists those that start with the prefix.
func (t tape) questions(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.answers)), func(question string) bool { return !strings.HasPrefix(question, prefix) })
}

func lacks(what string) error {
	return fmt.Errorf("the saved plan is from an older nodekeeper, and lacks %.200s; save it again", what)
}

// lacksNetwork stands for a read that format 1 never made. To a provider it is a refusal,
// which costs only the proofs that need the answer, where any other error would cost the whole group.
func lacksNetwork() error {
	return &tapedError{text: lacks("the answers about the network").Error(), answer: &cloud.Error{Result: cloud.Denied}}
}

var errOnlyReads = errors.New("a saved plan cannot change a cloud")
