// Pulumi's Kubernetes provider. Upstream's own main embeds generated files that its module omits.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	// The schemas serve only code generation and imports, and the sandbox needs neither.
	provider.Serve("kubernetes", "4.25.0", []byte("{}"), []byte("{}"))
}
