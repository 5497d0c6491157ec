// Package featureflags holds the table of feature flags, and decides their
// values for a job.
package featureflags

// Flag is a feature flag's name, as users write it.
type Flag string

// The flags that change what the runner does. The table says how.
const (
	DisableAutomaticTokenRotation     Flag = "FF_DISABLE_AUTOMATIC_TOKEN_ROTATION"
	DisableUmaskForKubernetesExecutor Flag = "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR"
	EnableBashExitCodeCheck           Flag = "FF_ENABLE_BASH_EXIT_CODE_CHECK"
	EnableJobCleanup                  Flag = "FF_ENABLE_JOB_CLEANUP"
	EnableJobInputsInterpolation      Flag = "FF_ENABLE_JOB_INPUTS_INTERPOLATION"
	ExportHighCardinalityMetrics      Flag = "FF_EXPORT_HIGH_CARDINALITY_METRICS"
	HashCacheKeys                     Flag = "FF_HASH_CACHE_KEYS"
	KubernetesHonorEntrypoint         Flag = "FF_KUBERNETES_HONOR_ENTRYPOINT"
	LogImagesConfiguredForJob         Flag = "FF_LOG_IMAGES_CONFIGURED_FOR_JOB"
	MaskAllDefaultTokens              Flag = "FF_MASK_ALL_DEFAULT_TOKENS"
	PrintPodEvents                    Flag = "FF_PRINT_POD_EVENTS"
	ScriptSections                    Flag = "FF_SCRIPT_SECTIONS"
	SecretResolvingFailsIfMissing     Flag = "FF_SECRET_RESOLVING_FAILS_IF_MISSING"
	Timestamps                        Flag = "FF_TIMESTAMPS"
	UseAdaptiveRequestConcurrency     Flag = "FF_USE_ADAPTIVE_REQUEST_CONCURRENCY"
	UseAdvancedPodSpecConfiguration   Flag = "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION"
	UseDirectDownload                 Flag = "FF_USE_DIRECT_DOWNLOAD"
	UseDynamicTraceForceSendInterval  Flag = "FF_USE_DYNAMIC_TRACE_FORCE_SEND_INTERVAL"
	UseExponentialBackoffStageRetry   Flag = "FF_USE_EXPONENTIAL_BACKOFF_STAGE_RETRY"
	UseGitBundleURIs                  Flag = "FF_USE_GIT_BUNDLE_URIS"
	UseGitNativeClone                 Flag = "FF_USE_GIT_NATIVE_CLONE"
	UseGitProactiveAuth               Flag = "FF_USE_GIT_PROACTIVE_AUTH"
	UseGitalyCorrelationID            Flag = "FF_USE_GITALY_CORRELATION_ID"
	UseParallelArtifactTransfer       Flag = "FF_USE_PARALLEL_ARTIFACT_TRANSFER"
	UseParallelCacheTransfer          Flag = "FF_USE_PARALLEL_CACHE_TRANSFER"
	UsePodActiveDeadlineSeconds       Flag = "FF_USE_POD_ACTIVE_DEADLINE_SECONDS"
)

// Definition is one row of the table. A flag with none of Unneeded,
// Unsupported and Foreign works.
type Definition struct {
	Flag    Flag
	Default bool
	// TableOnly flags concern the runner process, so a job cannot set them.
	TableOnly bool
	// StaysOn flags guard the operator, so a job cannot undo an `environment` that turns them on.
	StaysOn bool
	// Doc says what the flag does when it is on.
	Doc string
	// Unneeded says why the flag makes no difference here.
	Unneeded string
	// Unsupported says what happens instead of what the flag asks for.
	Unsupported string
	// Foreign flags belong to other executors. Jobs see their values, and no more.
	Foreign bool
}

// All returns the table.
func All() []Definition {
	return []Definition{
		{Flag: DisableAutomaticTokenRotation, TableOnly: true, Doc: "Leaves an expiring runner token alone, and warns when it is due."},
		{Flag: DisableUmaskForKubernetesExecutor, Default: true, Doc: "Gives the project's files to the user of `build`, with their own modes. When it is off, every user can write them."},
		{Flag: EnableBashExitCodeCheck, Doc: "Checks the exit code after each script line, which also catches lines that `set -e` lets through."},
		{Flag: EnableJobCleanup, Doc: "Cleans the project directory when the job ends. Useful on a persistent `builds_dir`."},
		{Flag: EnableJobInputsInterpolation, Default: true, Doc: "Fills in `${{ job.inputs.NAME }}` before the job runs."},
		{Flag: ExportHighCardinalityMetrics, Doc: "Adds the histogram of stage durations to the metrics."},
		{Flag: HashCacheKeys, Doc: "Stores a cache under the SHA-256 of its key."},
		{Flag: KubernetesHonorEntrypoint, Doc: "Starts the build and helper containers through their images' entrypoints."},
		{Flag: LogImagesConfiguredForJob, Doc: "Names each job's images in the runner's log."},
		{Flag: MaskAllDefaultTokens, Default: true, Doc: "Hides whatever looks like a GitLab token (`glpat-`, `glrt-` and so on) in the job's log."},
		{Flag: PrintPodEvents, Doc: "Shows all of the pod's events in the job's log while the pod starts."},
		{Flag: ScriptSections, Doc: "Shows a command of several lines whole, in a folded section."},
		{Flag: SecretResolvingFailsIfMissing, Default: true, Doc: "Fails the job when one of its `secrets:` does not exist."},
		{Flag: Timestamps, Default: true, Doc: "Starts each line of the job's log with its time and its stream."},
		{Flag: UseAdaptiveRequestConcurrency, Default: true, TableOnly: true, Doc: "Opens more requests for jobs, up to `request_concurrency`, only while they bring jobs."},
		{Flag: UseAdvancedPodSpecConfiguration, StaysOn: true, Doc: "Applies the patches in `[[runners.kubernetes.pod_spec]]`. A job cannot turn it off."},
		{Flag: UseDirectDownload, Default: true, Doc: "Tries the object store first when downloading artifacts."},
		{Flag: UseDynamicTraceForceSendInterval, TableOnly: true, Doc: "Calls GitLab about a job whose page is closed once a minute, and not every 20 s."},
		{Flag: UseExponentialBackoffStageRetry, Default: true, Doc: "Waits from 5 s up to 5 min between the attempts of `GET_SOURCES_ATTEMPTS` and of `ARTIFACT_DOWNLOAD_ATTEMPTS`."},
		{Flag: UseGitBundleURIs, Default: true, Doc: "Lets git start a clone from the bundles that the server offers."},
		{Flag: UseGitNativeClone, Doc: "Uses `git clone` under `GIT_STRATEGY=clone`, where git is new enough."},
		{Flag: UseGitProactiveAuth, Doc: "Has git authenticate with its first request."},
		{Flag: UseGitalyCorrelationID, Default: true, Doc: "Tags git's requests so that Gitaly's logs can be matched to the job."},
		{Flag: UseParallelArtifactTransfer, Doc: "Downloads artifacts in several ranges at once."},
		{Flag: UseParallelCacheTransfer, Doc: "Moves caches in several parts at once."},
		{Flag: UsePodActiveDeadlineSeconds, Default: true, Doc: "Sets the pod's `activeDeadlineSeconds` to the job's timeout + 1, so that the pod ends even if the runner is gone."},

		{Flag: "FF_CLEAN_UP_FAILED_CACHE_EXTRACT", Unneeded: "A cache that cannot be unpacked whole is always undone."},
		{Flag: "FF_GIT_URLS_WITHOUT_TOKENS", Unneeded: "Git always gets the job's token from a credential helper, and never in a URL."},
		{Flag: "FF_POSIXLY_CORRECT_ESCAPES", Unneeded: "Scripts are always quoted for any POSIX shell."},
		{Flag: "FF_RESOLVE_FULL_TLS_CHAIN", Unneeded: "The certificate chain that jobs get always includes its root."},
		{Flag: "FF_USE_DUMB_INIT_WITH_KUBERNETES_EXECUTOR", Unneeded: "The first process of the job's container already reaps orphans and passes signals on."},
		{Flag: "FF_USE_FASTZIP", Default: true, Unneeded: "Archives are always packed and unpacked in parallel."},
		{Flag: "FF_USE_LEGACY_BASH_EVAL", Unneeded: "There is one way to run a script, and it keeps the exit code."},
		{Flag: "FF_USE_LEGACY_GCS_CACHE_ADAPTER", Unneeded: "URLs for Google Cloud Storage are always signed in the same way."},
		{Flag: "FF_USE_LEGACY_KUBERNETES_EXECUTION_STRATEGY", Unneeded: "The pod runs the job by itself: no script is sent by exec or attach."},
		{Flag: "FF_USE_LEGACY_S3_CACHE_ADAPTER", Unneeded: "URLs for S3 are always signed in the same way."},
		{Flag: "FF_WAIT_FOR_POD_TO_BE_REACHABLE", Unneeded: "The runner keeps trying to reach a pod, and the job does not wait for it."},

		{Flag: "FF_CONCRETE", Unsupported: "Jobs run as shell scripts, and the `run` keyword is refused."},
		{Flag: "FF_SCRIPT_TO_STEP_MIGRATION", Unsupported: "Jobs run as shell scripts."},
		{Flag: "FF_SUSPENDABLE_ENVIRONMENTS", Unsupported: "A job's files are deleted with its pod."},
		{Flag: "FF_USE_JOB_ROUTER", TableOnly: true, Unsupported: "The runner asks GitLab itself for jobs."},
		{Flag: "FF_USE_POWERSHELL_PATH_RESOLVER", Unsupported: "Jobs run in bash or sh, on Linux."},

		{Flag: "FF_DISABLE_POWERSHELL_STDIN", Foreign: true},
		{Flag: "FF_DISABLE_UMASK_FOR_DOCKER_EXECUTOR", Foreign: true},
		{Flag: "FF_NETWORK_PER_BUILD", Foreign: true},
		{Flag: "FF_SET_PERMISSIONS_BEFORE_CLEANUP", Default: true, Foreign: true},
		{Flag: "FF_USE_DOCKER_AUTOSCALER_DIAL_STDIO", Default: true, Foreign: true},
		{Flag: "FF_USE_FLEETING_ACQUIRE_HEARTBEATS", Foreign: true},
		{Flag: "FF_USE_INIT_WITH_DOCKER_EXECUTOR", Foreign: true},
		{Flag: "FF_USE_WINDOWS_JOB_OBJECT", Foreign: true},
		{Flag: "FF_USE_WINDOWS_LEGACY_PROCESS_STRATEGY", Foreign: true},
	}
}
