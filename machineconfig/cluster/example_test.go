package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func Example() {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB ana"
	ctx := context.Background()
	server := httptest.NewServer(&kubetest.Server{}) // a stand-in for an API server, with no pools
	defer server.Close()

	client, err := cluster.New(server.Client(), server.URL, cluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	changes, err := client.RotateKeys(ctx, machineconfig.RotateOptions{
		Add:   []string{key},
		Roles: []machineconfig.Role{machineconfig.Worker},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("created", changes.Created)

	_, err = client.Wait(ctx, changes, cluster.WaitOptions{Progress: func(p cluster.PoolStatus) { fmt.Println(p) }})
	fmt.Println(err)

	_, err = client.RotateKeys(ctx, machineconfig.RotateOptions{Remove: []string{key}})
	fmt.Println("that was the last key:", errors.Is(err, machineconfig.ErrLastKey))
	// Output:
	// created [99-worker-ssh]
	// cluster: 99-worker-ssh: no pool selects it; check its role label
	// that was the last key: true
}
