// The latchkey provider for Terraform and OpenTofu shows how the library is
// embedded in one. README.md describes its functions and resources.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
)

// version is set by go run ./install.
var version = "dev"

func main() {
	err := providerserver.Serve(context.Background(), func() provider.Provider { return latchkey{} },
		providerserver.ServeOpts{Address: "localhost/dev/latchkey"})
	if err != nil {
		log.Fatal(err)
	}
}
