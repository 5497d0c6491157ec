package config

// Cache is [runners.cache].
type Cache struct {
	Type                   string `toml:"Type" oneof:"s3 s3v2 gcs gcsv2 azure" doc:"The kind of object store. With none, caches stay in cache_dir."`
	Path                   string `toml:"Path" doc:"A prefix for the names of all objects."`
	Shared                 bool   `toml:"Shared" doc:"Shares caches between runners, by leaving the runner out of objects' names."`
	MaxUploadedArchiveSize int64  `toml:"MaxUploadedArchiveSize" env:"MAXIMUM_UPLOADED_ARCHIVE_SIZE" doc:"Bytes above which an archive is not uploaded. 0 means no limit."`
	S3                     S3     `toml:"s3"`
	GCS                    GCS    `toml:"gcs"`
	Azure                  Azure  `toml:"azure"`
}

// S3 is [runners.cache.s3].
type S3 struct {
	ServerAddress                       string `toml:"ServerAddress" default:"Amazon S3" doc:"The store's host and port."`
	AccessKey                           string `toml:"AccessKey" doc:"The id of a fixed key."`
	SecretKey                           string `toml:"SecretKey" doc:"That key's secret."`
	SessionToken                        string `toml:"SessionToken" doc:"That key's session token, if it is a temporary one."`
	BucketName                          string `toml:"BucketName" doc:"The bucket."`
	BucketLocation                      string `toml:"BucketLocation" doc:"The bucket's region."`
	Insecure                            bool   `toml:"Insecure" doc:"Speaks HTTP to the store, not HTTPS."`
	AuthenticationType                  string `toml:"AuthenticationType" default:"access-key if one is given, else iam" oneof:"iam access-key" doc:"Whether to sign with the fixed key or with the runner's own identity."`
	ServerSideEncryption                string `toml:"ServerSideEncryption" oneof:"S3 AES256 KMS aws:kms DSSE-KMS aws:kms:dsse" doc:"How the store encrypts uploads."`
	ServerSideEncryptionKeyID           string `toml:"ServerSideEncryptionKeyID" doc:"The KMS key for ServerSideEncryption."`
	DualStack                           *bool  `toml:"DualStack" default:"true" doc:"Uses Amazon's endpoints that also answer on IPv6."`
	PathStyle                           *bool  `toml:"PathStyle" default:"by the host" doc:"Puts the bucket in the URL's path, not in its host."`
	Accelerate                          bool   `toml:"Accelerate" doc:"Goes through S3 Transfer Acceleration."`
	RoleARN                             string `toml:"RoleARN" doc:"A role to assume for all transfers."`
	UploadRoleARN                       string `toml:"UploadRoleARN" doc:"A role to assume for uploads, where RoleARN is not set."`
	DisableAssumeRoleCredentialsCaching bool   `toml:"DisableAssumeRoleCredentialsCaching" doc:"Assumes the role again for each use, and caches no credentials."`

	_ int `toml:"AssumeRoleMaxConcurrency" unneeded:"All jobs share one request for the role."`
}

// GCS is [runners.cache.gcs].
type GCS struct {
	AccessID        string `toml:"AccessID" doc:"The service account in whose name URLs are signed."`
	PrivateKey      string `toml:"PrivateKey" doc:"That account's key, as PEM."`
	CredentialsFile string `toml:"CredentialsFile" env:"=GOOGLE_APPLICATION_CREDENTIALS" default:"the runner's own identity" doc:"A JSON key file on the runner, in place of the two above."`
	BucketName      string `toml:"BucketName" doc:"The bucket."`
	UniverseDomain  string `toml:"UniverseDomain" default:"googleapis.com" doc:"The domain of a sovereign Google cloud."`
}

// Azure is [runners.cache.azure].
type Azure struct {
	AccountName   string `toml:"AccountName" doc:"The storage account."`
	AccountKey    string `toml:"AccountKey" default:"the runner's own identity" doc:"That account's key."`
	ContainerName string `toml:"ContainerName" doc:"The container."`
	StorageDomain string `toml:"StorageDomain" default:"blob.core.windows.net" doc:"The domain under which the account lives."`
}
