package config

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

// Kubernetes is [runners.kubernetes].
type Kubernetes struct {
	Host                        string `toml:"host" default:"the pod's own cluster, else the kubeconfig" doc:"The API server's address."`
	Context                     string `toml:"context" doc:"The kubeconfig context to use where host is not set."`
	CertFile                    string `toml:"cert_file" doc:"A client certificate for host."`
	KeyFile                     string `toml:"key_file" doc:"That certificate's key."`
	CAFile                      string `toml:"ca_file" doc:"The CA that signed the API server's certificate."`
	BearerToken                 string `toml:"bearer_token" doc:"A token for the API server."`
	BearerTokenOverwriteAllowed bool   `toml:"bearer_token_overwrite_allowed" doc:"Lets a job bring its own token, in KUBERNETES_BEARER_TOKEN."`

	Namespace                      string `toml:"namespace" default:"default" check:"name" doc:"Where pods are made."`
	NamespaceOverwriteAllowed      string `toml:"namespace_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_NAMESPACE_OVERWRITE to what this regular expression matches."`
	NamespacePerJob                bool   `toml:"namespace_per_job" doc:"Runs each job in its own namespace, ci-job-ID, which is deleted afterwards."`
	ServiceAccount                 string `toml:"service_account" doc:"The pod's service account."`
	ServiceAccountOverwriteAllowed string `toml:"service_account_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_SERVICE_ACCOUNT_OVERWRITE to what this regular expression matches."`
	AutomountServiceAccountToken   *bool  `toml:"automount_service_account_token" doc:"Whether the pod gets its service account's token."`

	Image                             string         `toml:"image" doc:"The image for jobs that name none. Job variables are expanded."`
	HelperImage                       string         `toml:"helper_image" default:"GitLab's helper image" doc:"The helper container's image: any with sh and git. Job variables are expanded."`
	HelperImageFlavor                 string         `toml:"helper_image_flavor" default:"alpine" doc:"Which variant of the default helper image to use."`
	HelperImageAutosetArchAndOS       bool           `toml:"helper_image_autoset_arch_and_os" doc:"Picks the default helper image for the runner's own architecture."`
	AllowedImages                     []string       `toml:"allowed_images" check:"glob" default:"all" doc:"Patterns for the images that jobs may name. * stops at a slash, and ** does not."`
	AllowedServices                   []string       `toml:"allowed_services" check:"glob" default:"all" doc:"Patterns for the services that jobs may name."`
	PullPolicy                        keys.OneOrMore `toml:"pull_policy" oneof:"always if-not-present never" default:"the cluster's" doc:"When images are pulled. With a list, the next is tried after a failed pull."`
	AllowedPullPolicies               []string       `toml:"allowed_pull_policies" oneof:"always if-not-present never" default:"those in pull_policy" doc:"The pull policies that jobs may ask for."`
	ImagePullSecrets                  []string       `toml:"image_pull_secrets" doc:"Existing Secrets to pull images with."`
	UseServiceAccountImagePullSecrets bool           `toml:"use_service_account_image_pull_secrets" doc:"Pulls with the service account's Secrets alone, and not with the job's credentials."`
	AllowedCredentialHelpers          []string       `toml:"allowed_credential_helpers" default:"none" doc:"The Docker credential helpers that a job's DOCKER_AUTH_CONFIG may have the runner run, such as ecr-login."`
	Services                          []Service      `toml:"services" doc:"Services that every job gets, ahead of its own."`

	BuildResources   Resources `toml:",inline" doc:"the job's container"`
	HelperResources  Resources `toml:"helper_,inline" doc:"the helper container"`
	ServiceResources Resources `toml:"service_,inline" doc:"each service"`
	PodResources     Resources `toml:"pod_,inline" without:"ephemeral_storage_" doc:"the pod as a whole"`

	Privileged                              *bool              `toml:"privileged" doc:"Makes every container privileged."`
	AllowPrivilegeEscalation                *bool              `toml:"allow_privilege_escalation" doc:"Whether processes in any container may gain privileges."`
	CapAdd                                  []string           `toml:"cap_add" doc:"Capabilities that every container gains."`
	CapDrop                                 []string           `toml:"cap_drop" doc:"Capabilities that every container loses. NET_RAW goes too, unless cap_add names it."`
	AllowedUsers                            []string           `toml:"allowed_users" default:"all but 0" doc:"The user ids that a job may ask for with image:kubernetes:user."`
	AllowedGroups                           []string           `toml:"allowed_groups" default:"all but 0" doc:"The group ids that a job may ask for with image:kubernetes:user."`
	PodSecurityContext                      PodSecurityContext `toml:"pod_security_context"`
	BuildContainerSecurityContext           SecurityContext    `toml:"build_container_security_context" doc:"Security settings of the job's container."`
	HelperContainerSecurityContext          SecurityContext    `toml:"helper_container_security_context" doc:"Security settings of the helper container."`
	ServiceContainerSecurityContext         SecurityContext    `toml:"service_container_security_context" doc:"Security settings of each service."`
	InitPermissionsContainerSecurityContext SecurityContext    `toml:"init_permissions_container_security_context" doc:"Security settings of the init container, which a pod has only if a patch addresses it."`

	NodeSelector                    map[string]string `toml:"node_selector" doc:"Labels that the node must have. kubernetes.io/arch also picks the default helper image."`
	NodeSelectorOverwriteAllowed    string            `toml:"node_selector_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_NODE_SELECTOR_* to a key=value that this regular expression matches."`
	NodeTolerations                 map[string]string `toml:"node_tolerations" doc:"Taints to tolerate. Each name is a taint's key or key=value, and its value is the effect."`
	NodeTolerationsOverwriteAllowed string            `toml:"node_tolerations_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_NODE_TOLERATIONS_* to what this regular expression matches."`
	Affinity                        corev1.Affinity   `toml:"affinity" flag:"-" doc:"The pod's affinity: Kubernetes' fields, in snake_case."`
	PriorityClassName               string            `toml:"priority_class_name" doc:"The pod's priority class."`
	SchedulerName                   string            `toml:"scheduler_name" doc:"The scheduler that places the pod."`
	RuntimeClassName                string            `toml:"runtime_class_name" doc:"The pod's runtime class."`

	PodLabels                      map[string]string `toml:"pod_labels" doc:"Labels for the pod. Job variables are expanded in the values."`
	PodLabelsOverwriteAllowed      string            `toml:"pod_labels_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_POD_LABELS_* to a key=value that this regular expression matches."`
	PodAnnotations                 map[string]string `toml:"pod_annotations" doc:"Annotations for the pod. Job variables are expanded in the values."`
	PodAnnotationsOverwriteAllowed string            `toml:"pod_annotations_overwrite_allowed" check:"regexp" doc:"Lets a job set KUBERNETES_POD_ANNOTATIONS_* to a key=value that this regular expression matches."`

	Volumes                          Volumes             `toml:"volumes" flag:"-"`
	LogsBaseDir                      string              `toml:"logs_base_dir" doc:"The directory under which the logs volume is mounted."`
	ScriptsBaseDir                   string              `toml:"scripts_base_dir" doc:"The directory under which the scripts volume is mounted."`
	HostAliases                      []corev1.HostAlias  `toml:"host_aliases" doc:"More lines for the pod's /etc/hosts: Kubernetes' fields."`
	DNSPolicy                        string              `toml:"dns_policy" default:"cluster-first" oneof:"none default cluster-first cluster-first-with-host-net" doc:"Where the pod resolves names."`
	DNSConfig                        corev1.PodDNSConfig `toml:"dns_config" flag:"-" doc:"The pod's resolver settings: Kubernetes' fields."`
	ContainerLifecycle               corev1.Lifecycle    `toml:"container_lifecycle" flag:"-" doc:"Hooks for every container: Kubernetes' fields, in snake_case."`
	PodTerminationGracePeriodSeconds *int64              `toml:"pod_termination_grace_period_seconds" doc:"The pod's terminationGracePeriodSeconds."`
	PodDisruptionBudget              bool                `toml:"pod_disruption_budget" doc:"Gives each pod a disruption budget, so that a drain waits for the job."`
	PodSpec                          []PodSpecPatch      `toml:"pod_spec" doc:"Patches for the pod's spec, applied last and in order, under FF_USE_ADVANCED_POD_SPEC_CONFIGURATION."`

	PollInterval                         int            `toml:"poll_interval" default:"3" doc:"Seconds between reads of a pod's status, if the runner may not watch the pod."`
	PollTimeout                          int            `toml:"poll_timeout" default:"180" doc:"Seconds that a pod may take to start, with scheduling and pulls."`
	NodeTimeout                          time.Duration  `toml:"node_timeout" default:"5m" doc:"How long a running job waits for a node that Kubernetes has lost touch with."`
	ResourceAvailabilityCheckMaxAttempts int            `toml:"resource_availability_check_max_attempts" doc:"How often to look for the service account and the pull secrets before making the pod. 0 skips this check."`
	RetryLimit                           int            `toml:"retry_limit" default:"until poll_timeout" doc:"How often to try a call to the API server that fails with a temporary error."`
	RetryLimits                          map[string]int `toml:"retry_limits" doc:"A number of tries for each error that contains a given text. Such errors are always retried."`
	RetryBackoffMax                      int            `toml:"retry_backoff_max" default:"2000" doc:"The longest wait between those tries, in milliseconds; at least 500."`
	CleanupGracePeriodSeconds            *int64         `toml:"cleanup_grace_period_seconds" default:"1" doc:"The grace period with which a finished job's pod is deleted."`
	CleanupResourcesTimeout              time.Duration  `toml:"cleanup_resources_timeout" default:"5m" doc:"How long to keep trying to delete a finished job's objects."`
	PrintPodWarningEvents                *bool          `toml:"print_pod_warning_events" default:"true" doc:"Shows the pod's warning events in the log of a job that the cluster failed."`
	WarmPool                             WarmPool       `toml:"warm_pool"`
	Sizing                               Sizing         `toml:"sizing"`
	Workspaces                           Workspaces     `toml:"workspaces" doc:"Keeps each project's checkout and caches on a volume between its jobs."`

	HoldOnFailureMax  time.Duration `toml:"hold_on_failure_max" default:"0, which holds none" doc:"The longest that a failed job's pod stays for a shell, if the job sets PODRUNNER_HOLD."`
	HoldOnFailurePods int           `toml:"hold_on_failure_pods" default:"5" doc:"How many failed jobs' pods each replica keeps at once."`

	Notice time.Duration `toml:"notice" default:"the pod's grace period" doc:"The time that a pod has after it is told to stop, if its node may go before the grace period ends, as a spot node does."`
	Rerun  Rerun         `toml:"rerun" doc:"Starts a job again in a new pod when the platform takes its pod away, if the job sets PODRUNNER_RERUN."`

	_ keys.Unchecked `toml:"autoscaler" unsupported:"No placeholder pods are made. [runners.kubernetes.warm_pool] keeps pods ready instead."`
	_ string         `toml:"suspend_pvc_size" unsupported:"A job's files are deleted with its pod."`
	_ string         `toml:"suspend_pvc_storage_class" unsupported:"A job's files are deleted with its pod."`
}

// Service is one [[runners.kubernetes.services]] entry.
type Service struct {
	Name        string   `toml:"name" doc:"The image. Job variables are expanded."`
	Alias       string   `toml:"alias" doc:"Host names for the service, separated by commas or spaces."`
	Entrypoint  []string `toml:"entrypoint" doc:"Replaces the image's entrypoint."`
	Command     []string `toml:"command" doc:"Replaces the image's command."`
	Environment []string `toml:"environment" check:"assignment" doc:"NAME=value variables for this service."`

	_ string `toml:"suspend_data_path" unsupported:"A service's files are deleted with its pod."`
}

// PodSpecPatch is one [[runners.kubernetes.pod_spec]] entry.
type PodSpecPatch struct {
	Name      string `toml:"name" doc:"What messages call this patch."`
	Patch     string `toml:"patch" doc:"The patch, in YAML or JSON."`
	PatchPath string `toml:"patch_path" doc:"A file on the runner that holds the patch instead."`
	PatchType string `toml:"patch_type" default:"strategic" oneof:"strategic merge json" doc:"The kind of patch."`
}

// Rerun is [runners.kubernetes.rerun].
type Rerun struct {
	Max             int               `toml:"max" max:"10" doc:"How many times a job may start again, up to 10. 0 allows none."`
	NodeSelector    map[string]string `toml:"node_selector" doc:"Labels that the new pod's node must have, in place of the main node_selector."`
	NodeTolerations map[string]string `toml:"node_tolerations" doc:"Further taints that the new pod tolerates, written as in the main node_tolerations."`
}

// WarmPool is [runners.kubernetes.warm_pool].
type WarmPool struct {
	Size   int           `toml:"size" max:"1000" doc:"How many started pods wait for a job, for each image, up to 1000. 0 keeps none."`
	Images []string      `toml:"images" doc:"The images to keep pods for, besides the runner's own."`
	MaxAge time.Duration `toml:"max_age" default:"30m" doc:"How long a pod waits before it is replaced."`
}

// EffectiveMaxAge is max_age or its default.
func (w WarmPool) EffectiveMaxAge() time.Duration { return positiveOr(w.MaxAge, 30*time.Minute) }

// EffectiveNamespace is namespace or its default.
func (k *Kubernetes) EffectiveNamespace() string { return cmp.Or(k.Namespace, "default") }

// EffectivePollInterval is poll_interval or its default.
func (k *Kubernetes) EffectivePollInterval() time.Duration { return secondsOr(k.PollInterval, 3) }

// EffectivePollTimeout is poll_timeout or its default.
func (k *Kubernetes) EffectivePollTimeout() time.Duration { return secondsOr(k.PollTimeout, 180) }

// EffectiveRetryBackoffMax is retry_backoff_max or its default, and no less than its minimum.
func (k *Kubernetes) EffectiveRetryBackoffMax() time.Duration {
	return time.Duration(max(positiveOr(k.RetryBackoffMax, 2000), 500)) * time.Millisecond
}

// EffectiveCleanupResourcesTimeout is cleanup_resources_timeout or its default.
func (k *Kubernetes) EffectiveCleanupResourcesTimeout() time.Duration {
	return positiveOr(k.CleanupResourcesTimeout, 5*time.Minute)
}

// EffectivePrintPodWarningEvents is print_pod_warning_events or its default.
func (k *Kubernetes) EffectivePrintPodWarningEvents() bool {
	return setOr(k.PrintPodWarningEvents, true)
}

// EffectiveHoldOnFailurePods is hold_on_failure_pods or its default.
func (k *Kubernetes) EffectiveHoldOnFailurePods() int { return positiveOr(k.HoldOnFailurePods, 5) }

// DefaultNodeTimeout is also how long Kubernetes keeps the pods of such a node, unless they tolerate more.
const DefaultNodeTimeout = 5 * time.Minute

// EffectiveNodeTimeout is node_timeout or its default.
func (k *Kubernetes) EffectiveNodeTimeout() time.Duration {
	return positiveOr(k.NodeTimeout, DefaultNodeTimeout)
}
