package operator

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const immutableAdvice = "cannot change on a running cluster"

// A reconciler is the operator's check of a new rendered spec against the one that nodes run.
type reconciler struct {
	release  Release
	problems problem.List
}

func (r *reconciler) refuse(field, message string) {
	r.problems.Add(problem.Problem{Severity: problem.InstallOnly, Code: problem.Irreconcilable, Field: field, Message: message})
}

func reconcile(before, after *tree.Node, release Release) problem.List {
	if tree.Equal(before, after) {
		return nil
	}

	r := reconciler{release: release}
	oldConfig := before.Get("config")
	newConfig := after.Get("config")

	r.checkUsers(oldConfig.Get("passwd", "users"), newConfig.Get("passwd", "users"))
	r.checkSections(oldConfig, newConfig)
	if !tree.Equal(before.Get("fips"), after.Get("fips")) {
		r.refuse("spec.fips", immutableAdvice)
	}

	r.checkFiles(newConfig)

	return r.problems
}

func (r *reconciler) checkSections(before, after *tree.Node) {
	for _, section := range immutableSections {
		current := after.Get(section...)
		removesAllLinks := current == nil && slices.Contains(section, "links")
		if !tree.Equal(before.Get(section...), current) && !removesAllLinks {
			r.refuse(sectionField(section), immutableAdvice)
		}
	}

	for _, section := range ignoredSections {
		if !tree.Equal(before.Get(section...), after.Get(section...)) {
			r.problems.Add(problem.Problem{Severity: problem.Suspect, Field: sectionField(section), Message: firstBootAdvice})
		}
	}
}

// checkFiles finds the files that block any change, not only their own.
func (r *reconciler) checkFiles(config *tree.Node) {
	for _, file := range config.Get("storage", "files").Items() {
		path := file.Get("path").Text()
		if file.Get("append") != nil {
			r.refuse(storageField("files", path)+".append", appendAdvice)
		}
		if path == forceFile {
			r.refuse(storageField("files", path)+".path", forceAdvice)
		}
	}
}

func (r *reconciler) checkUsers(before, after *tree.Node) {
	const usersField = ignition.Path + ".passwd.users"
	if tree.Equal(before, after) {
		return
	}

	if after == nil && r.release < 14 {
		r.refuse(usersField, "cannot become empty before OpenShift 4.14")
	}

	for user := range pairsByField("name", before, after) {
		if user.after != nil {
			r.checkUser(user, usersField+"["+schema.SafeName(user.name)+"]")
		}
	}
}

func (r *reconciler) checkUser(user pair, field string) {
	if user.name != keyset.CoreUser {
		r.refuse(field, "is not core; while the pool has another user, even an unchanged one, no user or key can change")
		return
	}

	hash := user.after.Get("passwordHash")
	managesPasswords := r.release >= 13
	hasCredential := user.after.Get(ignition.KeysField) != nil || hash != nil && managesPasswords

	switch {
	case !hasCredential:
		r.refuse(field, "has no keys and no password hash; give it one, or remove the user")
	case !managesPasswords && !tree.Equal(user.before.Get("passwordHash"), hash):
		r.refuse(field+".passwordHash", passwordHashAdvice)
	}

	for _, m := range extraUserFields(user.after) {
		r.refuse(field+"."+m.Name, "is set, and a running cluster takes only keys and a password hash for core")
	}
}
