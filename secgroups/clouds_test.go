package secgroups_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

// These tests play clouds that differ from the Neutron in integration/.

func TestNewGroupsAreStatefulWhateverTheCloudsDefault(t *testing.T) {
	for _, o := range []neutrontest.Options{{StatelessByDefault: true}, {NoStatefulField: true}} {
		e := cases.NewEnv(t, standIn(o))
		e.Prints(e.Ensure(sshGroup), "+ group g", "+ g: ingress tcp 22 from 192.0.2.0/24")
		if !e.Group("g").Stateful {
			t.Errorf("%+v: the group is stateless", o)
		}
		e.Settled(sshGroup)
	}
}

func TestCloudWithoutRoutersOrSharing(t *testing.T) {
	e := newEnv(t)
	e.AddPort("vm", cases.Fields{"fixed_ips": []cases.Fields{{"ip_address": "10.9.0.7"}}})
	theirs := secgroups.New(e.Network, secgroups.Options{ProjectID: "theirs"})
	id := e.Must(theirs.Ensure(t.Context(), sshGroup)).GroupIDs["g"]
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "floatingips") || strings.HasSuffix(r.URL.Path, "rbac-policies") {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(w, r)
	})
	e.Finds("10.9.0.7", "tcp 22 from 192.0.2.1", secgroups.NoRule)
	cases.Is(t, second(e.Client.Attach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupIDs: []string{id}})), secgroups.ErrNotFound)
}

func TestNeutronsWordsArePrintable(t *testing.T) {
	e := newEnv(t)
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"NeutronError": {"type": "T\u009b", "message": "a\u001b[2Jb"}}`)
	})
	_, err := e.Client.Plan(t.Context(), sshGroup)
	const want = "Neutron answered 403 T\ufffd: a\ufffd[2Jb"
	if got := cases.As[*secgroups.APIError](t, err); got.Error() != want || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %q", err)
	}
}
