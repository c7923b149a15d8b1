package cloud

import (
	"regexp"
	"slices"
)

// The names of the clouds, as reports and metrics give them.
const (
	Azure = "azure"
	AWS   = "aws"
)

// Known is a cloud that nodekeeper can read.
type Known struct {
	Name string
	// ownNames fits the hostnames and instance ids, in lower case, that no other cloud gives. It may be nil.
	ownNames *regexp.Regexp
}

// Registry lists every cloud, in the order in which they are reported.
var Registry = []Known{
	{Name: Azure},
	{Name: AWS, ownNames: regexp.MustCompile(`^(ec2amaz-.*|ip(-\d+){4}|i-[0-9a-f]{8,17})$`)},
}

// NamedByAnother reports whether any of the names is one that only some other cloud gives.
// A claim counts in every cloud, so a claimed node may well be from one that is not even configured.
func NamedByAnother(self string, names ...string) bool {
	return slices.ContainsFunc(Registry, func(other Known) bool {
		return other.Name != self && other.ownNames != nil && slices.ContainsFunc(names, other.ownNames.MatchString)
	})
}
