package fleet

import "errors"

// The answers of the swarm that callers act on. Test for them with errors.Is.
var (
	ErrNotFound   = errors.New("not found")
	ErrExists     = errors.New("it exists already")
	ErrConflict   = errors.New("it changed since it was read")
	ErrNotDown    = errors.New("the node is not Down")
	ErrNoQuorum   = errors.New("the swarm has no leader: it is in an election, or has lost its quorum")
	ErrNotManager = errors.New("this engine is not a swarm manager; run nodekeeper on one, or name one with -H")
)

// ErrRefused marks a cloud write that certainly did not take place, unlike one that timed out.
var ErrRefused = errors.New("the cloud refused the request")
