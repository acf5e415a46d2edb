package machineconfig

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
)

// Options describes the cluster that a config is for. The zero value is a
// running cluster of the newest release.
type Options struct {
	// Release is an OpenShift version such as "4.16" or "4.16.3". It decides which
	// Ignition versions and features are accepted, and how a pool is merged.
	Release string
	// AtInstall admits what only the installer can set up, such as FIPS mode,
	// disks, directories, links and further users.
	AtInstall bool
}

// A release is the x of OpenShift 4.x. 5.0 is the operator of 4.23.
type release int

const newest release = math.MaxInt32

var releasePattern = regexp.MustCompile(`^v?([45])\.(\d{1,3})(\.\d+([-+][\w.+-]+)?)?$`)

func (o Options) release() (release, error) {
	if o.Release == "" {
		return newest, nil
	}
	m := releasePattern.FindStringSubmatch(o.Release)
	if m == nil || m[1]+"."+m[2] == "4.0" {
		return 0, errors.New(`machineconfig: Options.Release is not an OpenShift version from 4.1 on; write it like "4.16"`)
	}
	minor, _ := strconv.Atoi(m[2])
	if m[1] == "5" {
		minor += 23
	}
	return release(minor), nil
}

func (r release) String() string { return fmt.Sprintf("4.%d", int(r)) }

// firstRelease holds the first release that reads each Ignition version from 3.0.0.
var firstRelease = map[schema.Version]release{30: 5, 31: 6, 32: 7, 33: 13, 34: 13, 35: 19}

// extensions holds the first and last release that offers each.
var extensions = map[string]struct{ since, until release }{
	"usbguard": {6, newest}, "kernel-devel": {6, newest}, "sandboxed-containers": {8, newest},
	"kerberos": {11, newest}, "ipsec": {14, newest}, "wasm": {14, 21},
	"sysstat": {18, newest}, "two-node-ha": {19, newest},
}

// A KernelType chooses the nodes' kernel.
type KernelType string

// The kernel types. In a pool, DefaultKernel does not undo another config's choice.
const (
	DefaultKernel  KernelType = "default"
	RealtimeKernel KernelType = "realtime"
	Kernel64kPages KernelType = "64k-pages"
)

func (k KernelType) special() bool { return k == RealtimeKernel || k == Kernel64kPages }
