#!/usr/bin/env bash
# pack.sh FOLDER NAME:TAG CONFIG OUTPUT: writes a folder as an OCI archive of one layer, for this machine's architecture.
# CONFIG is the JSON of the image's `config`. A registry's client compresses the layer as it pushes.
set -euo pipefail
root=$1 name=$2 config=$3 output=$4
case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) echo "error: no image can be built for $(uname -m)" >&2; exit 2 ;;
esac
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"

# Keeps its input as a blob, and prints its hash.
store() {
  hash=$(tee "$layout/blob" | sha256sum)
  mv "$layout/blob" "$layout/blobs/sha256/${hash%% *}"
  echo "${hash%% *}"
}

# Takes a blob's media type and its hash.
describe() {
  size=$(stat -c %s "$layout/blobs/sha256/$2")
  echo "\"mediaType\": \"application/vnd.oci.image.$1\", \"digest\": \"sha256:$2\", \"size\": $size"
}

archive() { tar --create --sort=name --owner=0 --group=0 --numeric-owner "$@"; }

layer=$(archive --directory "$root" . | store)
settings=$(store <<END
{"created": "$(date --utc --reference "$root" +%FT%TZ)", "architecture": "$architecture", "os": "linux",
 "config": $config, "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]}}
END
)
manifest=$(store <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(describe config.v1+json "$settings")}, "layers": [{$(describe layer.v1.tar "$layer")}]}
END
)
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
cat >"$layout/index.json" <<END
{"schemaVersion": 2, "manifests": [{$(describe manifest.v1+json "$manifest"), "annotations": {
 "io.containerd.image.name": "docker.io/library/$name", "org.opencontainers.image.ref.name": "${name##*:}"}}]}
END
# What `docker load` reads.
cat >"$layout/manifest.json" <<END
[{"Config": "blobs/sha256/$settings", "RepoTags": ["$name"], "Layers": ["blobs/sha256/$layer"]}]
END
archive --mtime=@0 --mode=u=rwX,go=rX --file "$output" --directory "$layout" blobs index.json manifest.json oci-layout
