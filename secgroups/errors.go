package secgroups

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

var (
	// ErrInvalid marks input that was refused before any write and, unless it
	// takes a read to tell, before any request.
	ErrInvalid = errors.New("invalid input")
	// ErrAuth marks credentials that Keystone refused to [Login] or [LoginFromEnv].
	ErrAuth = errors.New("login refused")
	// ErrNotFound marks a group, port or address that the project does not have, a
	// server that has no ports there, and at login a region without Neutron,
	// or a cloud of several regions with none named.
	ErrNotFound = errors.New("not found")
	// ErrExists marks a group that the project already has, although [Group.MustBeNew] is set.
	ErrExists = errors.New("the group exists")
	// ErrNotApplied marks a change that reading back did not show, whatever Neutron
	// answered. The usual cause is a rule that an administrator added to the group.
	ErrNotApplied = errors.New("the change did not take effect")
	// ErrPortSecurityOff marks a port that filters nothing and so takes no groups.
	ErrPortSecurityOff = errors.New("port security is off")
)

func invalid(format string, args ...any) error {
	return errs.Newf(ErrInvalid, format, args...)
}

// asInvalid marks a lower layer's complaint about its input.
func asInvalid(err error) error {
	if err == nil {
		return nil
	}
	return errs.Mark(ErrInvalid, err)
}

func notFound(format string, args ...any) error {
	return errs.Newf(ErrNotFound, format, args...)
}

// named puts the package's name on an error as it leaves the package, and
// gives a refusal from Neutron its exported type.
func named(err error) error {
	if err == nil {
		return nil
	}
	if r, ok := errors.AsType[neutron.Refusal](err); ok {
		err = errs.Mark(&APIError{r.StatusCode, r.Type, r.Message, r.RequestID, r.RetryAfter}, err)
	}
	return fmt.Errorf("secgroups: %w", err)
}

// A DuplicateError reports a name that several of the project's groups have.
type DuplicateError struct {
	Name string
	IDs  []string
}

func (e *DuplicateError) Error() string {
	return fmt.Sprintf("%d groups are named %q (%s); give the ID of one, or delete the others",
		len(e.IDs), e.Name, strings.Join(e.IDs, ", "))
}

// An InUseError reports a group that cannot be deleted yet.
type InUseError struct {
	Name, ID string
	// Ports have the group. Each is a port's ID, followed by its name and
	// server where it has them. Ports that the caller may not see are missing.
	Ports []string
	// Groups have rules that refer to the group, which Neutron would silently
	// delete with it. Each is a name or, failing that, an ID.
	Groups []string
}

func (e *InUseError) Error() string {
	var reasons []string
	if len(e.Ports) > 0 {
		reasons = append(reasons, "detach it from port "+strings.Join(e.Ports, ", "))
	}
	if len(e.Groups) > 0 {
		reasons = append(reasons, "remove the rules that refer to it in group "+strings.Join(e.Groups, ", "))
	}
	if reasons == nil {
		reasons = []string{"a port has just taken it, or another project's port has it"}
	}

	return fmt.Sprintf("group %s is in use: %s", label(e.Name, e.ID), strings.Join(reasons, ", and "))
}

// A QuotaError reports that the project has no room for what is missing.
type QuotaError struct {
	Resource string // "security_group" or "security_group_rule"
	// Limit and Used are -1 if the cloud would not tell them.
	Limit, Used int
	Needed      int // how many more the call has to create
}

func (e *QuotaError) Error() string {
	use := ""
	if e.Limit >= 0 {
		use = fmt.Sprintf("%d of %d used, ", e.Used, e.Limit)
	}
	return fmt.Sprintf("over the project's %s quota (%s%d more needed); nothing was pruned; raise the quota or free some",
		e.Resource, use, e.Needed)
}

// An APIError is a refusal from Neutron, or from a proxy in front of it.
type APIError struct {
	StatusCode int
	// Type is Neutron's name for the cause, such as "SecurityGroupConflict".
	// Branch on it: one status code has many causes.
	Type      string
	Message   string
	RequestID string // for the cloud's operators

	retryAfter time.Duration
}

func (e *APIError) Error() string {
	return neutron.Refusal{StatusCode: e.StatusCode, Type: e.Type, Message: e.Message, RetryAfter: e.retryAfter}.Error()
}
