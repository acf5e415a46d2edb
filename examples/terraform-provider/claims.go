package main

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// claims keeps a destroy from removing what another resource instance still wants.
//
// Under create_before_destroy, the old instance is destroyed after its replacement
// has taken over the same files or ports, and Terraform tells neither of the other.
// They do share this process, for the length of one plan or one apply.
type claims struct {
	mu        sync.Mutex
	wanted    map[string]string // the claimant's token, if it has one
	destroyed map[string]bool   // by this plan
	locks     map[string]*sync.Mutex
}

func newClaims() *claims {
	return &claims{wanted: map[string]string{}, destroyed: map[string]bool{}, locks: map[string]*sync.Mutex{}}
}

// claim also reports whether this plan destroys an instance that holds any of the keys.
func (c *claims) claim(token string, keys ...string) (contested bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	for _, key := range keys {
		c.wanted[key] = token
		contested = contested || c.destroyed[key]
	}

	return contested
}

// planDestroy returns those of the keys that another instance has claimed.
func (c *claims) planDestroy(keys ...string) (claimed []string) {
	c.mu.Lock()
	defer c.mu.Unlock()

	for _, key := range keys {
		c.destroyed[key] = true
		if _, ok := c.wanted[key]; ok {
			claimed = append(claimed, key)
		}
	}

	return claimed
}

func (c *claims) isDestroyed(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.destroyed[key]
}

func (c *claims) claimant(key string) (token string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	token, ok = c.wanted[key]

	return token, ok
}

// lock makes the writes to one place take turns, so that no claim comes between a
// destroy's look at the claims and its removal.
func (c *claims) lock(place string) (unlock func()) {
	c.mu.Lock()
	if c.locks[place] == nil {
		c.locks[place] = new(sync.Mutex)
	}

	lock := c.locks[place]
	c.mu.Unlock()

	lock.Lock()

	return lock.Unlock
}

// claimedKey names the private state in which a planned destroy notes others' claims.
const claimedKey = "claimed"

// plan covers an old instance that a failed apply has left for this run to destroy.
// Its replacement may have nothing to do, and would then be absent from the apply.
// Whichever of the two is planned second acts: the old one notes the claims, or the
// replacement plans an update.
func (c *claims) plan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, token string, held, wanted []string) {
	if req.Plan.Raw.IsNull() {
		savePrivate(ctx, resp.Private, claimedKey, c.planDestroy(held...), &resp.Diagnostics)
		return
	}

	kept := slices.DeleteFunc(held, func(key string) bool { return !slices.Contains(wanted, key) })
	if c.claim(token, kept...) {
		planUpdate(ctx, resp)
	}
}

// takenOver returns a test of whether a destroy has to leave a key's object alone.
// private is the planned destroy's, or nil.
func (c *claims) takenOver(ctx context.Context, private privateState) func(key string) bool {
	var noted []string
	if private != nil {
		noted = loadPrivate[[]string](ctx, private, claimedKey)
	}

	return func(key string) bool {
		_, claimed := c.claimant(key)
		return claimed || slices.Contains(noted, key)
	}
}

// planUpdate makes an update of a plan that may have no other change.
func planUpdate(ctx context.Context, resp *resource.ModifyPlanResponse) {
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, root("drifted"), types.SetUnknown(types.StringType))...)
}

// privateState is the part of a resource's state that only the provider sees.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// loadPrivate returns the zero value for a key that was never saved.
func loadPrivate[T any](ctx context.Context, private privateState, key string) T {
	var value T
	data, _ := private.GetKey(ctx, key) // it fails only for a reserved name
	_ = json.Unmarshal(data, &value)

	return value
}

func savePrivate[T any](ctx context.Context, private privateState, key string, value T, diags *diag.Diagnostics) {
	data, err := json.Marshal(value)
	report(diags, "Cannot save the private state", err)
	diags.Append(private.SetKey(ctx, key, data)...)
}
