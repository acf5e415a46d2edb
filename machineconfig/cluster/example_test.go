package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/machineconfig/cluster/clustertest"
)

func Example() {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB ana"
	ctx := context.Background()

	// For a real cluster, call cluster.New with a client that authenticates.
	server, err := clustertest.Start(clustertest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := server.Client()

	changes, err := client.RotateKeys(ctx, machineconfig.RotateOptions{
		Add:   []string{key},
		Roles: []machineconfig.Role{machineconfig.Worker},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("created", changes.Created)

	report, err := client.Wait(ctx, changes, cluster.WaitOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Pools[0])

	_, err = client.RotateKeys(ctx, machineconfig.RotateOptions{Remove: []string{key}})
	fmt.Println("that was the last key:", errors.Is(err, machineconfig.ErrLastKey))
	// Output:
	// created [99-worker-ssh]
	// pool worker: done, 3 of 3 machines updated
	// that was the last key: true
}
