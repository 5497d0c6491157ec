# It offers what the stand-in does, and what the controller's defaults ask for.
spec:
  kubernetes:
    versions: [{version: 1.33.4}, {version: 1.34.1}, {version: 1.34.5}]
  machineTypes:
    - {name: m6i.large, cpu: "2", gpu: "0", memory: 8Gi, architecture: amd64}
    - {name: c6i.4xlarge, cpu: "16", gpu: "0", memory: 32Gi, architecture: amd64}
    - {name: c7g.4xlarge, cpu: "16", gpu: "0", memory: 32Gi, architecture: arm64}
  volumeTypes:
    - {name: gp3, class: standard}
  machineImages:
    - name: gardenlinux
      versions:
        - {version: 1.0.0, cri: [{name: containerd}], architectures: [amd64]}
        - {version: 1877.3.0, cri: [{name: containerd}], architectures: [amd64, arm64]}
        - {version: 2150.1.0, cri: [{name: containerd}], architectures: [amd64, arm64]}
    - name: ubuntu
      versions:
        - {version: 22.4.0, cri: [{name: containerd}], architectures: [amd64]}
  regions:
    - name: eu-west-1
      zones: [{name: eu-west-1a}, {name: eu-west-1b}, {name: eu-west-1c}, {name: "1"}, {name: "2"}, {name: "3"}]
    - name: eu-west-2
