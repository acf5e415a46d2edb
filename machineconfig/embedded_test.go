package machineconfig_test

import (
	"errors"
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

const hyperShiftConfigMap = `# For the node pool
apiVersion: v1
kind: ConfigMap
metadata:
  name: keys
data:
  config: |
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata:
      name: 99-worker-ssh # the installer's name
      labels:
        machineconfiguration.openshift.io/role: worker
    spec:
      config:
        ignition:
          version: 3.2.0
        passwd:
          users:
          - name: core
            sshAuthorizedKeys:
            - $A
            - $B
  other: kept
`

const acmPolicy = `apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: keys
spec:
  policy-templates:
  - objectDefinition:
      apiVersion: policy.open-cluster-management.io/v1
      kind: ConfigurationPolicy
      spec:
        object-templates:
        - complianceType: musthave # why
          objectDefinition:
            apiVersion: machineconfiguration.openshift.io/v1
            kind: MachineConfig
            metadata:
              name: 99-worker-ssh
              labels: {machineconfiguration.openshift.io/role: worker}
            spec:
              config:
                ignition: {version: 3.2.0}
                passwd:
                  users:
                  - name: core
                    sshAuthorizedKeys:
                    - $A
                    - $B
        - complianceType: mustnothave
          objectDefinition:
            apiVersion: machineconfiguration.openshift.io/v1
            kind: MachineConfig
            metadata: {name: banned, labels: {machineconfiguration.openshift.io/role: worker}}
            spec: {config: {passwd: {users: [{name: core, sshAuthorizedKeys: [$C]}]}}}
`

func TestConfigsInsideOtherObjects(t *testing.T) {
	indented := "    " + strings.ReplaceAll(strings.TrimSuffix(hyperShiftConfigMap, "\n"), "\n", "\n    ") + "\n"

	for name, text := range map[string]string{
		"a ConfigMap":                hyperShiftConfigMap,
		"a ConfigMap, with CRLF":     strings.ReplaceAll(hyperShiftConfigMap, "\n", "\r\n"),
		"a policy":                   acmPolicy,
		"a ConfigMap in a ConfigMap": "kind: ConfigMap\ndata:\n  inner: |\n" + indented,
	} {
		t.Run(name, func(t *testing.T) {
			f := must(mc.ParseFile([]byte(expand(text))))
			equal(t, summary(f.Configs()), "99-worker-ssh worker 3.2.0 [a b]")

			must(mc.RotateKeys(f.Configs(), mc.RotateOptions{Remove: []string{keyA}}))
			var want strings.Builder
			for line := range strings.Lines(text) {
				if !strings.Contains(line, "$A") {
					want.WriteString(expand(line))
				}
			}
			equal(t, string(must(f.Bytes())), want.String())

			_, err := mc.RotateKeys(f.Configs(), mc.RotateOptions{Remove: []string{keyB}})
			equal(t, errors.Is(err, mc.ErrLastKey), true)
		})
	}
}

func TestAnEmbeddedProblemHasItsLineInTheFile(t *testing.T) {
	configs := must(mc.Parse([]byte(expand(strings.Replace(hyperShiftConfigMap, "$B", "ssh rsa ABC", 1)))))
	equal(t, problems(t, configs[0].Validate(mc.Options{}))[0].Line, 23)
}

func TestAnEditDropsTheWrappersLastAppliedCopy(t *testing.T) {
	annotated := strings.Replace(hyperShiftConfigMap, "  name: keys\n",
		"  name: keys\n  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: 'kind: MachineConfig $A'\n", 1)

	f := must(mc.ParseFile([]byte(expand(annotated))))
	must(f.Configs()[0].RemoveKeys(keyA))
	equal(t, strings.Contains(string(must(f.Bytes())), blob(keyA)), false)
}

func TestWhatIsNoEmbeddedConfig(t *testing.T) {
	for _, text := range []string{
		"kind: MachineConfigPool\nspec: {configuration: {source: [{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, name: a}]}}",
		"kind: ConfigMap\ndata: {notes: 'Write kind: MachineConfig at the top: always'}",
		"kind: Other\nspec: {template: {apiVersion: example.com/v1, kind: MachineConfig, spec: {}}}",
	} {
		equal(t, len(must(mc.Parse([]byte(text)))), 0)
	}

	template := strings.Replace(hyperShiftConfigMap, "- $B", "{{ range .Keys }}\n            - {{ . }}", 1)
	if _, err := mc.Parse([]byte(template)); err == nil || !strings.Contains(err.Error(), "render it first") {
		t.Errorf("a template with keys gave %v", err)
	}
}

func TestRevokingAmongNoConfigsIsAnError(t *testing.T) {
	for _, configs := range [][]*mc.MachineConfig{nil, {config("rendered-worker-1", "null", v3(core("$A")))}} {
		if _, err := mc.RotateKeys(configs, mc.RotateOptions{Remove: []string{keyA}}); err == nil {
			t.Errorf("revoking among %v succeeded", configs)
		}
	}
}
