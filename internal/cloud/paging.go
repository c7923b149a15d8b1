package cloud

import "errors"

// ErrEmptyAnswer is a success that lacks its result. It proves nothing, and least of all that a machine is gone.
var ErrEmptyAnswer = errors.New("the answer was HTTP 200, but had no result in it; check for a proxy between here and the cloud")

// Paging checks the pages of one listing. The zero value is ready to use.
type Paging struct{ seen map[string]bool }

// Check refuses a page that has no result, or that leads back to an earlier one.
func (p *Paging) Check(hasResult bool, nextToken string) error {
	switch {
	case !hasResult:
		return ErrEmptyAnswer
	case nextToken != "" && p.seen[nextToken]:
		return errors.New("the same page token came twice, so the listing would never end")
	case p.seen == nil:
		p.seen = map[string]bool{}
	}
	p.seen[nextToken] = true
	return nil
}
