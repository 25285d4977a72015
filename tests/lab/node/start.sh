#!/usr/bin/env bash
# start.sh KUBECONFIG NAME LABELS: starts a registry, containerd and a kubelet, which end with isolate.sh's namespaces.
set -euo pipefail
: "${SPACES_LAB_ISOLATED:?a kubelet would change this machine: run it under isolate.sh}"
kubeconfig=$1 name=$2 labels=$3 push=$(dirname "$(realpath "$0")")/push.sh
mkdir -p /run/lab/node/{cni,hosts/example.test}
cd /run/lab/node

# The node's address is the pods' gateway. The other is that of the `kubernetes` Service.
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up
ip address add 10.96.0.1/32 dev lo

cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "10.96.0.0/16"}]}
}]}
END
cat >registry.yaml <<END
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: /var/lib/registry}}
http: {addr: "127.0.0.1:5000"}
END
printf '%s\n' 'server = "http://127.0.0.1:5000"' '[host]' >hosts/example.test/hosts.toml
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.test/shell:1"
restrict_oom_score_adj = true
disable_apparmor = true
registry.config_path = "$PWD/hosts"
cni = {bin_dir = "$(dirname "$(command -v host-local)")", conf_dir = "$PWD/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 10.244.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
# The machine's own memory and disk are not the node's to judge.
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
clusterDNS: [10.96.0.1]
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
END

docker-registry serve registry.yaml >registry.log 2>&1 &
containerd --config containerd.toml >containerd.log 2>&1 &
timeout 60 bash -c 'until [ -S /run/containerd/containerd.sock ] && : </dev/tcp/127.0.0.1/5000; do sleep 0.1; done' \
  2>/dev/null || { tail containerd.log registry.log >&2; exit 1; }
# Each pod's sandbox, and the world's DaemonSet.
"$push" shell shell:1 node-agent:1
kubelet --config kubelet.yaml --kubeconfig "$kubeconfig" --hostname-override "$name" --node-ip 10.244.0.1 \
  --node-labels "$labels" >kubelet.log 2>&1 &
