package cloud

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Tape holds a cloud's answers, so that the same matching can be run again without the cloud.
// Each question is put to the cloud once at most. The zero value is an empty tape.
type Tape struct {
	// Scope is the provider's own account of which groups were read.
	Scope json.RawMessage `json:"scope"`
	// Time is what the cloud's clock showed at the time of the plan.
	Time    time.Time         `json:"time"`
	Answers map[string]answer `json:"answers"` // by question

	mu sync.Mutex
}

type answer struct {
	Value json.RawMessage `json:"value"`
	Error *tapedError     `json:"error,omitempty"`
}

// tapedError reads as the error did, and is still the cloud's own answer if that was.
type tapedError struct {
	Text   string `json:"text"`
	Answer *Error `json:"answer,omitempty"`
}

func (e *tapedError) Error() string { return e.Text }

func (e *tapedError) Unwrap() error {
	if e.Answer == nil {
		return nil
	}
	return e.Answer
}

// Begin notes which groups are read, and when.
func (t *Tape) Begin(scope any, now time.Time) {
	t.Scope, _ = json.Marshal(scope) //nolint:errchkjson // it is only text
	t.Time = now
}

// Now is the live cloud's time. On a replay live is nil, and the clock has stopped.
func (t *Tape) Now(live interface{ Now() time.Time }) time.Time {
	if live == nil {
		return t.Time
	}
	return live.Now()
}

// ErrOnlyReads is the answer to any write through a tape.
var ErrOnlyReads = errors.New("a saved plan cannot change a cloud")

// Ask gives the tape's answer to a question. If it has none, it asks the live API and keeps the answer.
// On a replay live is nil, and a missing answer is an error: it must never read as "there is no such machine".
func Ask[API comparable, T any](t *Tape, live API, question string, ask func() (T, error)) (value T, err error) {
	t.mu.Lock()
	kept, found := t.Answers[question]
	t.mu.Unlock()
	var none API
	switch {
	case !found && live == none:
		return value, fmt.Errorf("the saved plan has no answer to %.200s", question)
	case !found:
		value, err = ask()
		return value, t.keep(question, value, err)
	}
	if err := json.Unmarshal(kept.Value, &value); err != nil {
		return value, fmt.Errorf("the saved answer to %.200s is damaged: %w", question, err)
	}
	if kept.Error != nil {
		return value, kept.Error
	}
	return value, nil
}

func (t *Tape) keep(question string, value any, failure error) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("save the answer to %.200s: %w", question, err)
	}
	kept := answer{Value: encoded}
	if failure != nil {
		kept.Error = &tapedError{Text: failure.Error()}
		kept.Error.Answer, _ = errors.AsType[*Error](failure)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Answers == nil {
		t.Answers = map[string]answer{}
	}
	t.Answers[question] = kept
	return failure
}
