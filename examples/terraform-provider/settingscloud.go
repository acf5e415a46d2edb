package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/secgroups"
)

const cannotLogIn = "Cannot log in to OpenStack"

func (s *settings) setUpOpenStack(ctx context.Context, b block) {
	if b.get("openstack_cloud")+b.get("openstack_clouds_file") != "" || b.on("openstack_from_env") {
		s.logInFromEnv(ctx, b)
		return
	}

	if b.get("openstack_auth_url") == "" {
		return
	}

	var err error
	s.groups, err = secgroups.Login(ctx, secgroups.Credentials{
		AuthURL: b.get("openstack_auth_url"), Region: b.get("openstack_region"), Interface: b.get("openstack_interface"),
		User: b.get("openstack_user"), UserDomain: b.get("openstack_domain"),
		Project: b.get("openstack_project"), ProjectID: b.get("openstack_project_id"), ProjectDomain: b.get("openstack_project_domain"),
		ApplicationCredentialID: b.get("openstack_application_credential_id"),
		Password:                b.secret("openstack_password"), CABundle: []byte(b.get("openstack_ca_bundle")),
	}, secgroups.Options{Logger: s.log})
	report(b.diags, cannotLogIn, blameLogin(err))
}

func (s *settings) logInFromEnv(ctx context.Context, b block) {
	for _, name := range slices.Sorted(maps.Keys(b.values)) {
		if strings.HasPrefix(name, "openstack_") && !strings.HasPrefix(name, "openstack_cloud") && b.get(name) != "" {
			b.check(name, errors.New("it would be ignored beside openstack_cloud or openstack_from_env; put the setting in clouds.yaml or the openrc"))
			return
		}
	}

	var err error
	s.groups, err = secgroups.LoginFromEnv(ctx, secgroups.LoginOptions{
		Cloud: b.get("openstack_cloud"), CloudsFile: expandHome(b.get("openstack_clouds_file")), Logger: s.log,
	})
	report(b.diags, cannotLogIn, err)
}

func blameLogin(err error) error {
	switch {
	case errors.Is(err, secgroups.ErrInvalid):
		return err // the attributes do not fit together, so it goes on their block
	case errors.Is(err, secgroups.ErrAuth):
		return at(root("openstack_password"), err)
	case errors.Is(err, secgroups.ErrNotFound):
		return at(root("openstack_region"), err)
	}
	return at(root("openstack_auth_url"), err)
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

// setUpCluster sends nothing. It reads no kubeconfig but the one that is named,
// and never a pod's own account, so that no cluster is changed by accident.
func (s *settings) setUpCluster(b block) {
	blame := "kubernetes_host"
	path := b.get("kubernetes_config_path")
	if path+b.get(blame) == "" {
		return
	}

	file := api.NewConfig()
	if path != "" {
		var err error
		blame = "kubernetes_config_path"
		file, err = (&clientcmd.ClientConfigLoadingRules{ExplicitPath: expandHome(path)}).Load()
		if err != nil {
			if !errors.Is(err, os.ErrNotExist) {
				// The parser may quote the text that it stumbles on.
				err = errors.New("the file is not a kubeconfig; `kubectl config view` says why")
			}
			b.check(blame, err)
			return
		}
	}

	config, err := clientcmd.NewNonInteractiveClientConfig(*file, b.get("kubernetes_config_context"), &clientcmd.ConfigOverrides{
		ClusterInfo: api.Cluster{Server: withScheme(b.get("kubernetes_host")), CertificateAuthorityData: []byte(b.get("kubernetes_cluster_ca_certificate"))},
		AuthInfo: api.AuthInfo{
			Token:                 strings.TrimSpace(b.get("kubernetes_token")),
			ClientCertificateData: []byte(b.get("kubernetes_client_certificate")), ClientKeyData: []byte(b.get("kubernetes_client_key")),
		},
	}, nil).ClientConfig()
	if err != nil {
		b.check(blame, err)
		return
	}

	client, err := rest.HTTPClientFor(config)
	if err != nil {
		b.check(blame, fmt.Errorf("the cluster's certificates or key cannot be used: %w", err))
		return
	}

	s.cluster, err = cluster.New(client, withScheme(config.Host), cluster.Options{Release: b.get("kubernetes_openshift_release"), Logger: s.log})
	report(b.diags, "Invalid Kubernetes settings", err)
}

func withScheme(host string) string {
	if host == "" || strings.Contains(host, "://") {
		return host
	}
	return "https://" + host
}
