#!/bin/busybox sh
# The first process of the emulated node.
set -e
/bin/busybox --install -s /bin
export PATH=/bin:/programs
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /run
mount --make-rshared /
for module in /modules/*; do insmod "$module"; done

# Its pods' bridge is joined to the first node's, so neither needs routes.
brctl addbr {{.Bridge}}
brctl addif {{.Bridge}} eth0
ip link set {{.Bridge}} address 02:00:0a:58:ff:01
ip address add {{.Address}}/16 dev {{.Bridge}}
for link in lo eth0 {{.Bridge}}; do ip link set $link up; done

cd {{.Dir}}
nc -ll -p {{.ClockPort}} -e sh -c 'read -r now && date -s "@$now" +%s' &
containerd --config=containerd.toml --log-level=warn &
until [ -S containerd.sock ]; do sleep 0.5; done
kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip={{.Address}} --hostname-override={{.Name}} --register-with-taints={{.Taint}}
