package report

import "github.com/nodekeeper/nodekeeper/internal/join"

// JoinRecord says whether new machines can join by the secret.
type JoinRecord struct {
	Secret string     `json:"secret"`
	State  join.State `json:"state"`
	Detail string     `json:"detail,omitempty"`
}

func (p *Printer) joinRecord(record *JoinRecord) {
	switch {
	case record == nil:
	case record.Detail == "":
		p.Say("Join record in %s: %s.", record.Secret, record.State)
	default:
		p.Say("Join record in %s: %s; %s.", record.Secret, record.State, record.Detail)
	}
}
