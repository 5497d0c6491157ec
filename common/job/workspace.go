package job

// WorkspaceRequest is what a job asks of a runner that keeps workspaces.
type WorkspaceRequest struct {
	// Refusal says why the job gets none, or is empty.
	Refusal string
	Owner   WorkspaceOwner
	// Project is the path, for people to read.
	Project   string
	CacheKeys []string
}

// WorkspaceOwner is a project at one trust level. Only jobs with equal owners share a workspace.
type WorkspaceOwner struct {
	Server    string
	ProjectID int64
	Protected bool
	// Fork is the id of a merge request's source project, unless that is the project itself.
	Fork string
}
