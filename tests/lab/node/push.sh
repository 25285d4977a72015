#!/usr/bin/env bash
# Builds an image, and pushes it to the registry that the node knows as example.test.
#   push.sh shell NAME...        busybox. It runs $SCRIPT, or else sleeps
#   push.sh jupyterlab PREFIX    that conda environment, which must have been made for /opt/conda
#   push.sh canary BINARY TAG    the product's own image
set -euo pipefail
image=$(dirname "$(realpath "$0")")/../../../deploy/image
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

push() {
  skopeo --insecure-policy --tmpdir "$work" copy --quiet --preserve-digests --dest-tls-verify=false \
    oci-archive:image.tar "docker://127.0.0.1:5000/$1"
}

busybox_root() {
  mkdir -p root/{bin,etc,tmp,home/jovyan}
  chmod 1777 root/tmp root/home/jovyan
  cp "$(command -v busybox)" root/bin
  for name in $(busybox --list); do [ "$name" = busybox ] || echo "$name"; done | xargs -I{} ln -s busybox root/bin/{}
}

case $1 in
  shell)
    busybox_root
    # As the first process, a shell hears no signal that it does not trap.
    cat >root/bin/run <<'END'
#!/bin/sh
trap 'exit 0' TERM
sh -c "${SCRIPT:-sleep 86400}" &
wait $!
END
    chmod +x root/bin/run
    "$image/pack.sh" root shell:1 '{"Entrypoint": ["/bin/run"], "Env": ["PATH=/bin"]}' image.tar
    for name in "${@:2}"; do push "$name"; done
    ;;
  jupyterlab)
    busybox_root
    libc=$(ldd /bin/sh | grep -o '/[^ ]*/libc\.so\.6')
    cp --parents --dereference "$(ldd /bin/sh | grep -o '/[^ ]*/ld-[^ ]*')" \
      "${libc%/*}"/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1,util.so.1,resolv.so.2} root
    echo 'jovyan:x:1000:100::/home/jovyan:/bin/sh' >root/etc/passwd
    # The route signs the user in, as on HyperPod, so JupyterLab asks for no token.
    cat >root/bin/run <<'END'
#!/bin/sh
exec jupyter-lab --ip=0.0.0.0 --port=8888 --no-browser --IdentityProvider.token= --ServerApp.allow_remote_access=True
END
    chmod +x root/bin/run
    mkdir -p root/opt/conda
    mount -n --bind -o ro "$2" root/opt/conda
    trap 'umount -n "$work/root/opt/conda" && rm -rf "$work"' EXIT
    "$image/pack.sh" root jupyterlab:1 '{"Entrypoint": ["/bin/run"], "User": "1000:100", "WorkingDir": "/home/jovyan",
      "Env": ["PATH=/opt/conda/bin:/bin", "HOME=/tmp"]}' image.tar
    push jupyterlab:1
    ;;
  canary)
    "$image/build.sh" --binary "$2" --output image.tar
    push "spaces-canary:$3"
    ;;
esac
