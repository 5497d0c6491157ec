package plan

// The stages that follow a job's scripts, if those have passed. CleanUpStage follows a failure too.
const (
	SaveCacheStage = "archive_cache"
	UploadStage    = "upload_artifacts_on_success"
	CleanUpStage   = "cleanup_file_variables"
)
