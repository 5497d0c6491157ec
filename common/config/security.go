package config

// PodSecurityContext is [runners.kubernetes.pod_security_context].
type PodSecurityContext struct {
	RunAsUser          *int64  `toml:"run_as_user" doc:"The user id of all containers. A job cannot change it."`
	RunAsGroup         *int64  `toml:"run_as_group" doc:"The group id of all containers. A job cannot change it."`
	RunAsNonRoot       *bool   `toml:"run_as_non_root" doc:"Has the kubelet refuse containers that would run as root."`
	FSGroup            *int64  `toml:"fs_group" doc:"The group that owns the pod's volumes."`
	SupplementalGroups []int64 `toml:"supplemental_groups" doc:"More groups for every process."`
	SELinuxType        string  `toml:"selinux_type" doc:"The SELinux type of all containers."`
	SeccompProfile     Profile `toml:"seccomp_profile"`
	AppArmorProfile    Profile `toml:"app_armor_profile"`
}

// SecurityContext is the security settings of one kind of container.
type SecurityContext struct {
	RunAsUser                *int64       `toml:"run_as_user" doc:"The container's user id."`
	RunAsGroup               *int64       `toml:"run_as_group" doc:"The container's group id."`
	RunAsNonRoot             *bool        `toml:"run_as_non_root" doc:"Has the kubelet refuse to run the container as root."`
	Privileged               *bool        `toml:"privileged" doc:"Replaces the runner's privileged for this container."`
	AllowPrivilegeEscalation *bool        `toml:"allow_privilege_escalation" doc:"Replaces the runner's allow_privilege_escalation for this container."`
	ReadOnlyRootFilesystem   *bool        `toml:"read_only_root_filesystem" doc:"Makes the file system read-only, except for the volumes."`
	SELinuxType              string       `toml:"selinux_type" doc:"The container's SELinux type."`
	ProcMount                string       `toml:"proc_mount" oneof:"Default Unmasked" doc:"How much of /proc the container sees."`
	Capabilities             Capabilities `toml:"capabilities"`
	SeccompProfile           Profile      `toml:"seccomp_profile"`
	AppArmorProfile          Profile      `toml:"app_armor_profile"`
}

// Capabilities are one container's own. A list that is set, even to nothing, is not nil.
type Capabilities struct {
	Add  []string `toml:"add" doc:"Takes the place of cap_add."`
	Drop []string `toml:"drop" doc:"Takes the place of cap_drop, and of dropping NET_RAW."`
}

// Profile is a seccomp or an AppArmor profile.
type Profile struct {
	Type             string `toml:"type" oneof:"RuntimeDefault Localhost Unconfined" doc:"The kind of profile."`
	LocalhostProfile string `toml:"localhost_profile" doc:"The profile on the node, for the type Localhost."`
}
