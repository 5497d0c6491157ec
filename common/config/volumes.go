package config

// Volumes is [runners.kubernetes.volumes], in the order that the pod lists them.
type Volumes struct {
	HostPath  []HostPathVolume `toml:"host_path" doc:"Directories of the node."`
	Secret    []ObjectVolume   `toml:"secret" doc:"Existing Secrets."`
	PVC       []PVCVolume      `toml:"pvc" doc:"Existing persistent volume claims. Job variables are expanded in their names."`
	ConfigMap []ObjectVolume   `toml:"config_map" doc:"Existing ConfigMaps."`
	EmptyDir  []EmptyDirVolume `toml:"empty_dir" doc:"Directories that start empty, and are deleted with the pod."`
	CSI       []CSIVolume      `toml:"csi" doc:"Volumes that a CSI driver makes for the pod."`
	NFS       []NFSVolume      `toml:"nfs" doc:"NFS exports."`
}

// Mount is what volumes of all kinds have.
type Mount struct {
	Name      string `toml:"name" required:"true" check:"name" doc:"The volume's name, which for a claim, a Secret or a ConfigMap is that object's."`
	MountPath string `toml:"mount_path" required:"true" doc:"Where every container mounts it. Job variables are expanded."`
	SubPath   string `toml:"sub_path" doc:"The part of the volume to mount. Job variables are expanded."`
	ReadOnly  bool   `toml:"read_only" doc:"Mounts it read-only."`
}

// HostPathVolume is a directory of the node.
type HostPathVolume struct {
	Mount            `toml:",inline"`
	HostPath         string `toml:"host_path" default:"mount_path" doc:"The path on the node."`
	MountPropagation string `toml:"mount_propagation" oneof:"None HostToContainer Bidirectional" doc:"Whether new mounts under it are shared between the node and the container."`
}

// PVCVolume is an existing claim.
type PVCVolume struct {
	Mount            `toml:",inline"`
	MountPropagation string `toml:"mount_propagation" oneof:"None HostToContainer Bidirectional" doc:"Whether new mounts under it are shared between the node and the container."`
}

// ObjectVolume is a Secret or a ConfigMap.
type ObjectVolume struct {
	Mount `toml:",inline"`
	Items map[string]string `toml:"items" default:"all keys" doc:"The keys to mount, each with its file's name."`
}

// EmptyDirVolume is a directory that lives as long as the pod.
type EmptyDirVolume struct {
	Mount            `toml:",inline" without:"read_only"`
	Medium           string `toml:"medium" doc:"Set it to Memory for a tmpfs. By default the volume is on the node's disk."`
	SizeLimit        string `toml:"size_limit" check:"quantity" doc:"The most that it may hold."`
	MountPropagation string `toml:"mount_propagation" oneof:"None HostToContainer Bidirectional" doc:"Whether new mounts under it are shared between the node and the container."`
}

// CSIVolume is an inline volume of a CSI driver.
type CSIVolume struct {
	Mount            `toml:",inline"`
	Driver           string            `toml:"driver" required:"true" doc:"The driver."`
	FSType           string            `toml:"fs_type" doc:"The file system to ask it for."`
	VolumeAttributes map[string]string `toml:"volume_attributes" doc:"The driver's own settings."`
}

// NFSVolume is an NFS export.
type NFSVolume struct {
	Mount  `toml:",inline"`
	Server string `toml:"server" required:"true" doc:"The server's address."`
	Path   string `toml:"path" required:"true" doc:"The exported path."`
}
