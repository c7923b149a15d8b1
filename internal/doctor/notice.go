package doctor

import "github.com/nodekeeper/nodekeeper/fleet"

// azureNotice is only a note: a manager cannot see whether any VM polls.
func azureNotice(group *fleet.Group) Finding {
	return Finding{
		Severity: Info, Subject: group.Name, Fix: "systemctl status nodekeeper-agent",
		Detail: "Its terminate notice probably delays a delete only if one of its VMs polls Scheduled Events. `nodekeeper agent` does, so check on those VMs that it runs.",
	}
}
