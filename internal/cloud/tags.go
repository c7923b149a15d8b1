package cloud

import "strings"

const labelTagPrefix = "nodekeeper.label."

// LabelTags leaves out the tags that nodekeeper does not read. They may hold anything, a secret too.
func LabelTags(tags map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range LabelsOf(tags) {
		kept[labelTagPrefix+key] = value
	}
	return kept
}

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
