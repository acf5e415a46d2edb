package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"

	"github.com/latchkey/latchkey/machineconfig"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// ApplyOptions configures [Client.Apply].
type ApplyOptions struct {
	// DryRun has the server check the write, and store nothing.
	DryRun bool
	// Force overwrites what someone else set or changed. That replaces the whole
	// list of keys; to keep theirs, use [Client.RotateKeys].
	Force bool
	// AllowLockout is consent to take the last usable key from a pool.
	AllowLockout bool
	// AtInstall admits what only the installer can set up, for editing a config
	// that has had such parts since then. See [machineconfig.Options].
	AtInstall bool
}

// Apply validates a config and stores it.
//
// A built or hand-written config goes by server-side apply. An export, which has
// a resource version, replaces the object that it came from. Either way, if that
// would undo someone else's change, the error matches [ErrConflict]. If a pool
// would lose its last key, it matches [machineconfig.ErrLastKey].
func (c *Client) Apply(ctx context.Context, m *machineconfig.MachineConfig, o ApplyOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun}
	if err := m.Validate(machineconfig.Options{Release: c.release, AtInstall: o.AtInstall}); err != nil {
		return changes, err
	}
	err := retry(ctx, func() error {
		s, err := c.state(ctx)
		if err != nil {
			return err
		}
		return c.apply(ctx, s, m, o, &changes)
	})
	return changes, err
}

func (c *Client) apply(ctx context.Context, s state, m *machineconfig.MachineConfig, o ApplyOptions, changes *Changes) error {
	name, live := m.Name(), s.configs.get(m.Name())
	changes.Pools = s.poolsOf(live, m)
	want, was := objectOf(m), objectOf(live)
	// The version makes the write fail if the config is no longer what the guard saw.
	r := request{resource: configsPath, name: name, query: c.writeQuery(true), body: want.body(was.resourceVersion)}
	switch {
	case want.resourceVersion != "" && want.same(was):
		changes.settle(live, &changes.Unchanged)
		return nil
	case want.resourceVersion != "" && want.resourceVersion != was.resourceVersion && !o.Force:
		return fmt.Errorf("cluster: %s: %w since it was exported; export it again, or call DropServerMetadata to apply it to another cluster", name, ErrConflict)
	case want.resourceVersion != "" && live != nil:
		r.method = http.MethodPut
	default:
		r.method, r.contentType = http.MethodPatch, "application/apply-patch+yaml"
		if o.Force {
			r.query.Set("force", "true")
		}
	}
	// Only the server knows which of other managers' fields will stay.
	result, err := c.config(ctx, r)
	if err != nil {
		return err
	}
	if !o.AllowLockout {
		if err := s.guard(s.configs.with(result)); err != nil {
			return err
		}
	}
	if !o.DryRun {
		r.query.Del("dryRun")
		if result, err = c.config(ctx, r); err != nil {
			return err
		}
	}
	changes.Pools = s.poolsOf(live, result)
	stored := objectOf(result)
	switch {
	case live == nil:
		changes.settle(result, &changes.Created)
	case stored.same(was):
		changes.settle(result, &changes.Unchanged)
	default:
		changes.settle(result, &changes.Updated)
	}
	if !stored.hasLastApplied || o.DryRun {
		return nil
	}
	// Server-side apply leaves kubectl's copy of the old manifest, revoked keys and all.
	_, err = c.send(ctx, request{
		method: http.MethodPatch, resource: configsPath, name: name, query: c.writeQuery(false),
		contentType: "application/merge-patch+json", body: []byte(`{"metadata":{"annotations":{"` + lastApplied + `":null}}}`),
	})
	return err
}

func (c *Changes) settle(m *machineconfig.MachineConfig, list *[]string) {
	*list = include(*list, m.Name())
	c.holds = func(now configSet) bool {
		return reflect.DeepEqual(objectOf(now.get(m.Name())).fields["spec"], objectOf(m).fields["spec"])
	}
}

func (c *Client) writeQuery(dryRun bool) url.Values {
	query := url.Values{"fieldManager": {c.manager}}
	if dryRun {
		query.Set("dryRun", "All")
	}
	return query
}

// An object is a config less what the server sets, as plain JSON values.
type object struct {
	fields          map[string]any
	resourceVersion string
	hasLastApplied  bool
}

// objectOf is empty for nil. It cannot fail otherwise: the package wrote the JSON.
func objectOf(m *machineconfig.MachineConfig) object {
	var whole struct {
		Metadata struct {
			ResourceVersion string
			Annotations     map[string]string
		}
	}
	data, _ := m.JSON()
	_ = json.Unmarshal(data, &whole)
	o := object{resourceVersion: whole.Metadata.ResourceVersion}
	_, o.hasLastApplied = whole.Metadata.Annotations[lastApplied]

	m = m.Clone()
	m.DropServerMetadata()
	data, _ = m.JSON()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&o.fields)
	// The installer writes "extensions: null", which server-side apply refuses.
	isNull := func(_ string, value any) bool { return value == nil }
	spec, _ := o.fields["spec"].(map[string]any)
	maps.DeleteFunc(spec, isNull)
	maps.DeleteFunc(o.fields, isNull)
	delete(o.fields, "status")
	delete(o.metadata(), "namespace")
	return o
}

func (o object) metadata() map[string]any {
	metadata, _ := o.fields["metadata"].(map[string]any)
	return metadata
}

func (o object) same(other object) bool { return reflect.DeepEqual(o.fields, other.fields) }

var yamlUnsafe = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

func (o object) body(resourceVersion string) []byte {
	fields, metadata := maps.Clone(o.fields), maps.Clone(o.metadata())
	if resourceVersion != "" {
		metadata["resourceVersion"] = resourceVersion
	}
	fields["metadata"] = metadata
	data, _ := json.Marshal(fields)
	// Server-side apply reads the body as YAML, which folds or refuses some
	// characters that encoding/json leaves unescaped.
	return yamlUnsafe.ReplaceAllFunc(data, func(char []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0])
	})
}

// DeleteOptions configures [Client.Delete].
type DeleteOptions struct {
	// DryRun has the server check the deletion, and delete nothing.
	DryRun bool
	// AllowLockout is consent to take the last usable key from a pool.
	AllowLockout bool
}

// Delete removes a config, if the cluster has it. If a pool would lose its last
// key, the error matches [machineconfig.ErrLastKey].
func (c *Client) Delete(ctx context.Context, name string, o DeleteOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun, holds: func(now configSet) bool { return now.get(name) == nil }}
	if err := checkName(name); err != nil {
		return changes, err
	}
	err := retry(ctx, func() error {
		s, err := c.state(ctx)
		if err != nil {
			return err
		}
		live := s.configs.get(name)
		changes.Pools = s.poolsOf(live)
		for _, p := range s.pools {
			if slices.Contains(include(p.Spec.Configuration.sources(), p.Status.Configuration.sources()...), name) {
				changes.Pools = include(changes.Pools, p.Metadata.Name)
			}
		}
		if live == nil {
			return nil
		}
		if !o.AllowLockout {
			if err := s.guard(s.configs.without(name)); err != nil {
				return err
			}
		}
		// With a body, the server reads the options from there and not from the query.
		options := struct {
			DryRun        []string          `json:"dryRun,omitempty"`
			Preconditions map[string]string `json:"preconditions"`
		}{c.writeQuery(o.DryRun)["dryRun"], map[string]string{"resourceVersion": objectOf(live).resourceVersion}}
		body, _ := json.Marshal(options)
		_, err = c.send(ctx, request{method: http.MethodDelete, resource: configsPath, name: name, body: body})
		if err == nil {
			changes.Deleted = []string{name}
		} else if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	return changes, err
}
