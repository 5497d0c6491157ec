package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const (
	// clockSkew is how far Azure advises to date a link back. A key dates back further, so that it covers its links.
	clockSkew = 15 * time.Minute
	// A delegation key serves for an hour, and lasts a day longer, for the links that it signed.
	delegationUse  = time.Hour
	delegationLife = delegationUse + 24*time.Hour
)

type azure struct {
	config.Azure
	identity identity
	address  string
	// key is nil if the runner's own identity signs.
	key        *service.SharedKeyCredential
	delegation *cached[*service.UserDelegationCredential]
}

func newAzure(settings config.Azure, id identity) (*azure, error) {
	if settings.AccountName == "" || settings.ContainerName == "" {
		return nil, errors.New("[runners.cache.azure] needs both AccountName and ContainerName")
	}
	a := &azure{Azure: settings, identity: id, delegation: newCached[*service.UserDelegationCredential]()}
	a.address = "https://" + settings.AccountName + "." + cmp.Or(settings.StorageDomain, "blob.core.windows.net")
	if settings.AccountKey != "" {
		var err error
		if a.key, err = service.NewSharedKeyCredential(settings.AccountName, settings.AccountKey); err != nil {
			return nil, errors.New("[runners.cache.azure] has an AccountKey that is not base64: copy it from the account's access keys")
		}
	}
	return a, nil
}

func (a *azure) sign(ctx context.Context, r plan.LinkRequest, life time.Duration) (plan.SignedRequest, error) {
	link := plan.SignedRequest{Parts: plan.AzureBlocks}
	permissions := sas.BlobPermissions{Read: true}
	if r.Method != http.MethodGet {
		permissions = sas.BlobPermissions{Write: true}
		link.Header = http.Header{"X-Ms-Blob-Type": {"BlockBlob"}, "X-Ms-Meta-Cachekey": {headerText(r.Key)}}
	}
	signature, err := a.signValues(ctx, sas.BlobSignatureValues{
		Protocol: sas.ProtocolHTTPS, Permissions: permissions.String(), ContainerName: a.ContainerName, BlobName: r.Object,
		StartTime: time.Now().UTC().Add(-clockSkew), ExpiryTime: time.Now().UTC().Add(min(life, delegationLife-delegationUse)),
	})
	if err != nil {
		return plan.SignedRequest{}, err
	}
	link.URL = a.address + "/" + escapePath(a.ContainerName+"/"+r.Object) + "?" + signature.Encode()
	return link, nil
}

func (a *azure) signValues(ctx context.Context, values sas.BlobSignatureValues) (sas.QueryParameters, error) {
	if a.key != nil {
		return values.SignWithSharedKey(a.key)
	}
	delegation, err := a.delegation.get(ctx, delegationUse, a.delegate)
	if err != nil {
		return sas.QueryParameters{}, fmt.Errorf("getting a delegation key from Azure (the runner needs the Storage Blob Data Contributor role on the account): %w", err)
	}
	return values.SignWithUserDelegation(delegation)
}

func (a *azure) delegate(ctx context.Context) (*service.UserDelegationCredential, error) {
	credential, err := a.identity.azure()
	if err != nil {
		return nil, err
	}
	client, err := service.NewClient(a.address, credential, &service.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: a.identity.client}})
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	return client.GetUserDelegationCredential(ctx, service.KeyInfo{
		Start: new(now.Add(-2 * clockSkew).Format(sas.TimeFormat)), Expiry: new(now.Add(delegationLife).Format(sas.TimeFormat)),
	}, nil)
}
