package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Result is the outcome of a request. Its values are those of a metric's label.
type Result string

// The outcomes of a request.
const (
	OK        Result = "ok"
	NotFound  Result = "not_found"
	Denied    Result = "denied"
	Throttled Result = "throttled"
	Failed    Result = "error"
)

// ResultOf classes an HTTP status.
func ResultOf(status int) Result {
	switch {
	case status >= http.StatusOK && status < http.StatusMultipleChoices:
		return OK
	case status == http.StatusNotFound:
		return NotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return Denied
	case status == http.StatusTooManyRequests:
		return Throttled
	default:
		return Failed
	}
}

// Error is a cloud's own answer to a request that failed.
type Error struct {
	Result     Result
	Status     int
	Code       string
	Message    string
	Permission string // what the request needs
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	switch {
	case e.Result == Denied:
		// The cloud's own words say whose policy refused. EC2 adds a kilobyte that only STS can decode.
		message, _, _ := strings.Cut(e.Message, " Encoded authorization failure message")
		return fmt.Sprintf("access denied (%s: %s); grant %s", e.Code, strings.TrimSuffix(message, "."), e.Permission)
	case e.Result == Throttled && e.RetryAfter > 0:
		return fmt.Sprintf("throttled (%s); the cloud asks for a wait of %s", e.Code, e.RetryAfter)
	case e.Result == Throttled:
		return fmt.Sprintf("throttled (%s)", e.Code)
	default:
		return fmt.Sprintf("%s (HTTP %d): %s", e.Code, e.Status, e.Message)
	}
}

// Is makes an answer that rules out any effect match fleet.ErrRefused.
func (e *Error) Is(target error) bool {
	clientError := e.Status >= http.StatusBadRequest && e.Status < http.StatusInternalServerError && e.Status != http.StatusRequestTimeout
	return target == fleet.ErrRefused && (clientError || e.Result == Throttled)
}

// Code gives the cloud's error code, or "" if err is not the cloud's answer.
func Code(err error) string {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer.Code
	}
	return ""
}

// IsDenied reports whether the cloud refused a request for want of a permission.
func IsDenied(err error) bool {
	answer, answered := errors.AsType[*Error](err)
	return answered && answer.Result == Denied
}

// RetryAfter reads the header of that name, in either of its forms.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, untilErr := http.ParseTime(value)
	sent, sentErr := http.ParseTime(header.Get("Date"))
	if untilErr != nil || sentErr != nil {
		return 0
	}
	return max(until.Sub(sent), 0)
}
