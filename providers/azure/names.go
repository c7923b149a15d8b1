package azure

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodekeeper/nodekeeper/internal/claim"
)

const (
	computePath = "/providers/Microsoft.Compute/"
	setsPath    = computePath + "virtualMachineScaleSets/"
	suffixSize  = 6
)

var (
	setIDPattern = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/virtualMachineScaleSets/[^/]+$`)
	// A Flexible VM's suffix has eight characters, which can all be digits.
	instanceNumber = regexp.MustCompile(`^(0|[1-9][0-9]{0,6})$`)
)

// ResourceGroupID is the resource id of a resource group.
func ResourceGroupID(subscription, name string) string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + name
}

// SetID is the resource id of a scale set.
func SetID(resourceGroupID, name string) string { return resourceGroupID + setsPath + name }

// IsSetID reports whether text is a scale set's whole resource id.
func IsSetID(text string) bool { return setIDPattern.MatchString(text) }

func resourceGroupOf(setID string) string {
	const segments = 5 // "", subscriptions, S, resourceGroups, G
	parts := strings.SplitN(setID, "/", segments+1)
	return strings.Join(parts[:min(segments, len(parts))], "/")
}

func nameOf(id string) string { return id[strings.LastIndex(id, "/")+1:] }

func standaloneID(setID, vmName string) string {
	return resourceGroupOf(setID) + computePath + "virtualMachines/" + vmName
}

func memberID(setID, instanceID string) string { return setID + "/virtualMachines/" + instanceID }

// ComputerName is the name that a Uniform set gives the guest of an instance.
func ComputerName(prefix string, instance uint64) string {
	return fmt.Sprintf("%s%06s", prefix, strings.ToUpper(strconv.FormatUint(instance, 36)))
}

// instanceOfVMName reads the instance id out of a Uniform VM's name, such as agents_11.
func instanceOfVMName(setName, vmName string) (string, bool) {
	number, found := strings.CutPrefix(strings.ToLower(vmName), strings.ToLower(setName)+"_")
	return number, found && instanceNumber.MatchString(number)
}

// hostnamesOf gives globs for both names of a Uniform set's VMs.
// Six base-36 digits would fit any word, so only instance ids below 36^4 are recognised.
func hostnamesOf(set *Set) []string {
	if set.Flexible {
		return nil
	}
	globs := []string{claim.Literal(nameOf(set.ID)) + "_[0-9]*"}
	if set.Prefix != "" {
		globs = append(globs, claim.Literal(set.Prefix)+"00"+strings.Repeat("[0-9a-z]", suffixSize-2))
	}
	return globs
}

// usualClaimOf gives a glob for the random names of a Flexible set's guests.
func usualClaimOf(set *Set) string {
	if !set.Flexible || set.Prefix == "" {
		return ""
	}
	return claim.Literal(set.Prefix) + strings.Repeat("?", suffixSize)
}

// above gives the part of a resource id before a segment, such as a subnet's network before "/subnets/".
func above(id, segment string) (parent string, found bool) {
	at := strings.LastIndex(strings.ToLower(id), strings.ToLower(segment))
	return id[:max(at, 0)], at >= 0
}
