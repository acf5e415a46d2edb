package operator

import (
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
)

// A Release is the x of OpenShift 4.x. 5.0 has the operator of 4.23.
type Release int

// Newest stands for whichever release is the latest.
const Newest Release = math.MaxInt32

const firstOfVersion5 Release = 23

var releasePattern = regexp.MustCompile(`^v?([45])\.(\d{1,3})(\.\d+([-+][\w.+-]+)?)?$`)

// ParseRelease reads a version from 4.1 on, such as "4.16" or "4.16.3". The
// empty string is [Newest].
func ParseRelease(version string) (Release, bool) {
	if version == "" {
		return Newest, true
	}

	match := releasePattern.FindStringSubmatch(version)
	if match == nil {
		return 0, false
	}

	minor, _ := strconv.Atoi(match[2]) // the pattern allows only digits
	release := Release(minor)
	if match[1] == "5" {
		release += firstOfVersion5
	}

	return release, release > 0
}

func (r Release) String() string { return fmt.Sprintf("4.%d", int(r)) }

// firstToRead holds the first release that reads each Ignition version from 3.0.0.
var firstToRead = map[schema.Version]Release{30: 5, 31: 6, 32: 7, 33: 13, 34: 13, 35: 19}

// renderedVersion is the Ignition version of the release's rendered configs.
func (r Release) renderedVersion() schema.Version {
	switch {
	case r >= 19:
		return 35
	case r >= 14:
		return 34
	}
	return 32
}

// dropsRepeatedArguments reports whether the merge keeps each kernel argument only once.
func (r Release) dropsRepeatedArguments() bool { return r == 12 || r == 13 }

// HasDisruptionPolicy reports whether an administrator may change what reboots a node.
func (r Release) HasDisruptionPolicy() bool { return r >= 16 }

// RebootsLayeredPools reports whether a pool with a MachineOSConfig reboots for every change.
func (r Release) RebootsLayeredPools() bool { return r >= 16 && r <= 19 }

// extensions holds the first and last release that offers each.
var extensions = map[string]struct{ first, last Release }{
	"usbguard":             {6, Newest},
	"kernel-devel":         {6, Newest},
	"sandboxed-containers": {8, Newest},
	"kerberos":             {11, Newest},
	"ipsec":                {14, Newest},
	"wasm":                 {14, 21},
	"sysstat":              {18, Newest},
	"two-node-ha":          {19, Newest},
}

const (
	defaultKernel  = "default"
	realtimeKernel = "realtime"
	kernel64kPages = "64k-pages"
)

func isSpecialKernel(kernelType string) bool {
	return kernelType == realtimeKernel || kernelType == kernel64kPages
}
