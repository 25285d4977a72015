#!/usr/bin/env bash
# Builds the image as an OCI archive, with no container engine, no root and no base to pull.
# It holds the binary, and this machine's C library, public CA certificates and time zones.
set -euo pipefail
umask 022
usage="usage: deploy/image/build.sh [--binary FILE] [--output FILE] [--label KEY=VALUE]..."
fail() { echo "error: $1" >&2; exit 2; }
[ "$(uname -s)" = Linux ] || fail "the image is built on Linux. docs/releasing.md shows how to do so in a container"

repository=$(realpath "$(dirname "$0")/../..")
binary='' output=spaces-canary-image.tar labels=''
while [ $# -gt 0 ]; do
  [ "$1" != --help ] || { echo "$usage"; exit; }
  [ $# -ge 2 ] || fail "$usage"
  case $1 in
    --binary) binary=$2 ;;
    --output) output=$2 ;;
    --label)
      [[ $2 == ?*=* && $2 != *[\"\\[:cntrl:]]* ]] || fail "a label is KEY=VALUE, without quotes or backslashes"
      labels+=", \"${2%%=*}\": \"${2#*=}\""
      ;;
    *) fail "$usage" ;;
  esac
  shift 2
done
[ -d "$(dirname "$output")" ] || fail "there is no folder for $output"
[ -f /usr/share/zoneinfo/UTC ] || fail "this machine has no time zones: install tzdata"
# Where it can be told apart, a CA that was added to this machine stays out of the image.
certificates=(/usr/share/ca-certificates/mozilla/*.crt)
[ -f "${certificates[0]}" ] || certificates=(/etc/pki/tls/certs/ca-bundle.crt)
[ -f "${certificates[0]}" ] || certificates=(/etc/ssl/certs/ca-certificates.crt)
[ -f "${certificates[0]}" ] || fail "this machine has no CA certificates: install ca-certificates"

if [ -z "$binary" ]; then
  target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-$repository/target}")
  (cd "$repository" && cargo build --profile dist --locked --package spaces-canary --bin spaces-canary --target-dir "$target")
  binary=$target/dist/spaces-canary
fi
binary=$(realpath "$binary")
version=$("$binary" --version) && [[ $version == "spaces-canary "* ]] || fail "$binary is not a spaces-canary that runs here"
version=${version#* }

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir -p "$root"/{etc/ssl/certs,home/nonroot,usr/share}
mkdir -m 1777 "$root/tmp"
install -D "$binary" "$root/usr/local/bin/spaces-canary"
install -D -m 644 "$repository/LICENSE" "$root/usr/share/doc/spaces-canary/LICENSE"
awk 1 "${certificates[@]}" >"$root/etc/ssl/certs/ca-certificates.crt"
cp -R /usr/share/zoneinfo "$root/usr/share"
rm -rf "$root"/usr/share/zoneinfo/{localtime,posix,right}
echo 'nonroot:x:65532:65532::/home/nonroot:/sbin/nologin' >"$root/etc/passwd"
echo 'nonroot:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# The image has no ld.so.cache, so each library must lie where the loader looks without one.
loader=$(ldd "$binary" | grep -o '/[^ ]*/ld-[^ ]*') || fail "$binary is not linked against a C library of this machine"
libraries=$(env -i "$loader" --inhibit-cache --list "$binary" | grep -o '/[^ ]*')
libc=$(grep '/libc\.so' <<<"$libraries")
# Before glibc 2.34, a lookup of a host's name loads the last three.
for library in $libraries "${libc%/*}"/lib{nss_dns,nss_files,resolv}.so.2; do
  [ ! -e "$library" ] || install -D "$library" "$root$library"
done

# From these a vulnerability scanner learns which packages the image holds.
[ ! -f /etc/os-release ] || install -m 644 /etc/os-release "$root/etc"
for package in libc6 libgcc-s1 ca-certificates tzdata; do
  if status=$(dpkg-query --status "$package" 2>/dev/null); then
    install -D -m 644 /dev/stdin "$root/var/lib/dpkg/status.d/$package" <<<"$status"
    licence=/usr/share/doc/$package/copyright
    [ ! -f "$licence" ] || install -D -m 644 "$licence" "$root$licence"
  fi
done

# The same binary on the same machine gives the same digest.
find "$root" -exec touch --no-dereference --date "@${SOURCE_DATE_EPOCH:-0}" {} +
"$repository/deploy/image/pack.sh" "$root" "spaces-canary:$version" "{
  \"User\": \"65532:65532\", \"WorkingDir\": \"/home/nonroot\", \"Entrypoint\": [\"/usr/local/bin/spaces-canary\"],
  \"Env\": [\"PATH=/usr/local/bin\", \"SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt\"],
  \"Labels\": {\"org.opencontainers.image.title\": \"spaces-canary\", \"org.opencontainers.image.licenses\": \"Apache-2.0\",
    \"org.opencontainers.image.version\": \"$version\"$labels}}" "$output"
echo "Wrote spaces-canary:$version to $output" >&2
