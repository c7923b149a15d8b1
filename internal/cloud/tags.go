package cloud

import "strings"

const labelTagPrefix = "nodekeeper.label."

// LabelsOf gives the node labels that a group's tags ask for. Azure keeps no letter case in a tag's name for certain.
func LabelsOf(tags map[string]string) map[string]string {
	labels := map[string]string{}
	for name, value := range tags {
		if prefix := name[:min(len(name), len(labelTagPrefix))]; strings.EqualFold(prefix, labelTagPrefix) {
			labels[name[len(prefix):]] = value
		}
	}
	return labels
}
