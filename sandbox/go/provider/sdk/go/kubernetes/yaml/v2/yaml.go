package v2

import (
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func RegisterResource(_ *pulumi.Context, _, _, _ string, _ any, _ ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
	return nil, errors.New("the sandbox's plugin has no yaml/v2 or helm/v4 components; run `pulumi plugin install resource kubernetes`")
}
