// Stands in for Pulumi's generated Kubernetes SDK for Go, a quarter of all the source to compile.
// The provider uses it only for its yaml/v2 and helm/v4 components, which gpuyard does not.
module github.com/pulumi/pulumi-kubernetes/sdk/v4

go 1.24
