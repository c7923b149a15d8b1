package azure

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	computePath = "/providers/Microsoft.Compute/"
	setsPath    = computePath + "virtualMachineScaleSets/"
	suffixSize  = 6
)

var (
	setIDPattern = regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/virtualMachineScaleSets/[^/]+$`)
	// Six base-36 digits would fit any word, so only ids below 36^4 are recognised.
	uniformSuffix = regexp.MustCompile(`^00[0-9a-z]{4}$`)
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

// instanceOfHostname reads the instance id out of either name of a Uniform VM.
func instanceOfHostname(set *Set, shortName string) (string, bool) {
	if number, ok := instanceOfVMName(nameOf(set.ID), shortName); ok {
		return number, true
	}
	suffix, found := strings.CutPrefix(shortName, strings.ToLower(set.Prefix))
	if set.Prefix == "" || !found || !uniformSuffix.MatchString(suffix) {
		return "", false
	}
	number, err := strconv.ParseUint(suffix, 36, 64)
	return strconv.FormatUint(number, 10), err == nil
}

// looksUniform reports whether some Uniform set, of whatever prefix, could have given this name.
func looksUniform(shortName string) bool {
	return len(shortName) > suffixSize && uniformSuffix.MatchString(shortName[len(shortName)-suffixSize:])
}
