package config

// Description is what docs/reference.md says of one setting.
type Description struct {
	Key, Default, Flag, Meaning string
	// Variables has nodekeeper's own first, and then any of Docker's or a cloud's.
	Variables []string
}

// Describe lists every setting.
func Describe() (all []Description) {
	for _, k := range keys(&Settings{}) {
		variables := []string{k.env()}
		if k.variable != "" {
			variables = append(variables, k.variable)
		}
		all = append(all, Description{Key: k.name, Default: k.fallback, Flag: k.flag, Meaning: meanings[k.name], Variables: variables})
	}
	return all
}

// meanings has a line of Markdown for each key. After a change, run `make docs`.
var meanings = map[string]string{
	"name":     "The owner that is written on adopted nodes. Use the same on every manager",
	keyHost:    "The manager's `unix://`, `tcp://` or `ssh://` address. If empty, the local socket",
	keyContext: "A docker context, in place of `docker.host`",

	"azure.subscription":      "The subscription's id",
	"azure.resource_group":    "The resource group of the scale sets",
	"azure.scale_sets":        "A list of names or whole resource ids. If empty, every set in the resource group",
	"azure.cloud":             "`public`, `usgov` or `china`",
	"azure.endpoint":          "Another Resource Manager URL",
	"azure.metadata_endpoint": "Another metadata service. For AWS, set `AWS_EC2_METADATA_SERVICE_ENDPOINT`",

	"aws.region":         "The region. If empty, the SDK's own settings choose it",
	"aws.groups":         "A list of Auto Scaling groups, by name",
	"aws.tags":           "A list of `KEY=VALUE`. The groups that have all of these tags are read too",
	"aws.lifecycle_hook": "The one termination hook to answer",

	"command.list":    "A program that lists the machines of any other cloud, or a list of a program and its arguments",
	"command.delete":  "A program that deletes a machine. It gets the group's name and the machine's id as two more arguments",
	"command.resize":  "A program that grows a group. It gets the group's name and the new size as two more arguments",
	"command.timeout": "How long each program may run before it and its children are killed",

	"claim": "A list of hostname globs, for old nodes that came from these groups. It applies to every group",

	"policy.overprovisioned.action": "`keep` or `remove` the Down node of a surplus VM that Azure deleted",
	"policy.overprovisioned.grace":  meaningOfGrace,
	"policy.scaled_in.action":       "`keep` or `remove` a Down node whose machine is gone",
	"policy.scaled_in.grace":        meaningOfGrace,
	"policy.replaced.action":        "`keep` or `remove` a Down node whose machine the cloud replaced",
	"policy.replaced.grace":         meaningOfGrace,
	"policy.superseded.action":      "`keep` or `remove` a Down node whose machine has joined again",
	"policy.superseded.grace":       meaningOfGrace,
	"policy.failed.action":          "`keep`, `remove` or `repair` a Down node whose machine runs",
	"policy.failed.grace":           meaningOfGrace,
	"policy.stopped.action":         "`keep` or `remove` a Down node whose machine is stopped",
	"policy.stopped.grace":          meaningOfGrace,
	"policy.sick.action":            "`keep` or `pause` a Ready node that starts no tasks",
	"policy.sick.grace":             "How long its tasks must have been rejected or stuck",
	"policy.brake.nodes":            "The brake holds a group's failed nodes only if there are more than this many",
	"policy.brake.percent":          "They must also be over this share of the group, or all of its running nodes in a zone. 100 turns the brake off",
	"policy.min_managers":           "A manager that may come back is kept if fewer than this would be left",

	"scale.groups":    "A list of the groups to scale, best first, each with its least and greatest size, like `workers=1:20`",
	"scale.out_after": "How long a service's oldest pending task must have waited",
	"scale.in_after":  "How long a node must have been unneeded",
	"scale.boot":      "How long a new machine may take to become a node",
	"rebalance.after": "How long the nodes must be unchanged before a service is rebalanced",

	"managers.groups": "A list of the groups whose workers may be promoted, best first. If empty, no node is promoted",
	"managers.count":  "How many managers to keep: 1, 3, 5 or 7",
	"managers.settle": "How long a worker must have been Ready and unchanged before it is promoted",

	"labels.cloud":   "Write the labels that describe the machine, and those of its group's tags",
	"labels.inherit": "A list of globs: the label keys that a machine's new node takes over from its old one",

	"drain.enabled":   "Drain a node when the cloud gives notice",
	"drain.poll":      "How often to ask the cloud for notices",
	"drain.timeout":   "How long a node's tasks may take to move",
	"updates.timeout": "Roll back a service update that has been stuck this long. `0s` is off",

	"join.secret":       "Where the join record is kept: a Secrets Manager name or ARN, or a Key Vault secret's URL",
	"join.address_pool": "The range of the overlay networks in a swarm that the agent creates. If empty, the agent chooses one",
	"join.poll":         "How often an agent reads the join record",

	"backup.store":      "`s3://BUCKET/PREFIX`, `https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX`, or a folder. If empty, backups are off",
	"backup.key_file":   "A file that holds the key. A store needs this or `backup.key_secret`",
	"backup.key_secret": "A secret that holds the key, named like `join.secret`",
	"backup.interval":   "The longest time between backups",
	"backup.keep":       "How long backups are kept",
	"recovery.auto":     "The agents recover the swarm. It needs `backup.store`, `join.secret` and `managers.groups`",
	"recovery.after":    "How long the swarm must have had no leader",

	"service.listen": "The address of the page, the metrics and the other routes",
	"service.resync": "How often an idle service reads the swarm",
	"service.audit":  "How often an idle service reads the cloud in full",
	"service.lease":  "How long the other copies wait before they take over from one that has died",
	keyDryRun:        "No command writes. `cleanup`, `run` and `agent` act as with `--dry-run`, and the other commands that write exit 2",

	keyURL:            "The webhook's URL, which is a secret",
	"notify.url_file": "A file that holds that URL",
	"notify.format":   "`json`, or `slack` for one `text` of up to 20 events",
	"log.level":       "`debug`, `info`, `warn` or `error`",
	"log.format":      "`text` or `json`",
}

const meaningOfGrace = "How long such a node must have been Down"
