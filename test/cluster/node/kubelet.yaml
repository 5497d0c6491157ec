apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://{{.Dir}}/containerd.sock
podLogsDir: {{.Dir}}/pod-logs
volumePluginDir: {{.Dir}}/volume-plugins
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false

# Only the tests and their pods are on this network.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}

# Nothing answers there, so that a look-up fails at once and the host's resolver is never asked.
clusterDNS: [{{.NodeIP}}]
resolvConf: ""

# A developer's disk may be nearly full.
evictionHard: {nodefs.available: 100Mi}
imageGCHighThresholdPercent: 100

maxPods: 250
registryPullQPS: 0
# One test's slow pull must not hold up another's.
serializeImagePulls: false
