#!/usr/bin/env bash
# isolate.sh COMMAND...: runs it where a kubelet can change nothing of the machine.
#
# It gets its own processes, mounts, cgroups and network, with no route out. The root file system and the kernel's
# settings are read-only, and what it writes lies in memory. All of that ends with the namespaces, except the cgroups,
# which a janitor removes however this script ends.
set -euo pipefail

# Each hierarchy as its controllers, its mount and this process's place in it.
hierarchies() {
  while IFS=: read -r _ controllers place; do
    name=${controllers#name=}
    if [ -e "/sys/fs/cgroup/${name:-unified}/cgroup.procs" ]; then
      echo "${controllers:-unified} /sys/fs/cgroup/${name:-unified} ${place%/}"
    fi
  done </proc/self/cgroup
}

# Waits for the end of its input, which comes when the script that started it has gone.
janitor() {
  read -r _ || true
  for _ in $(seq 600); do
    left=()
    for group; do if [ -d "$group" ]; then left+=("$group"); fi; done
    if [ ${#left[@]} = 0 ]; then return; fi
    # A frozen process cannot die.
    find "${left[@]}" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \; || true
    find "${left[@]}" -name cgroup.procs -exec cat {} + | sort -u | xargs -r kill -KILL || true
    find "${left[@]}" -depth -type d -delete || sleep 0.1
  done 2>/dev/null
  echo "lab: could not remove the cgroup ${left[0]}" >&2
  return 1
}

outside() {
  [ "$EUID" = 0 ] || { echo "lab: the real node needs root" >&2; exit 2; }
  [ -d /sys/fs/cgroup/memory ] || { echo "lab: the real node needs a Linux machine with cgroup v1" >&2; exit 2; }
  groups=()
  while read -r _ mount place; do groups+=("$mount$place/spaces-lab-$$"); done < <(hierarchies)
  # In a session of its own, so that a signal to our group leaves it to tidy up.
  exec 9> >(exec setsid "$0" --janitor "${groups[@]}" >/dev/null)
  sweeper=$!
  mkdir "${groups[@]}"
  status=0
  setpriv --pdeathsig KILL "$0" --enter "$@" 9>&- || status=$?
  exec 9>&-
  wait "$sweeper"
  return "$status"
}

enter() {
  while read -r controllers mount place; do
    group=$mount$place/spaces-lab-$PPID
    if [ "$controllers" = cpuset ]; then
      for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
    fi
    echo $$ >"$group/cgroup.procs"
  done <<<"$(hierarchies)"
  exec unshare --pid --fork --kill-child --mount --mount-proc --net --cgroup --ipc --uts "$0" --inside "$@"
}

inside() {
  found=$(hierarchies)
  mount -n -o remount,bind,ro /
  for folder in /run /var/lib /var/log /dev/shm; do mount -n -t tmpfs -o mode=755 lab "$folder"; done
  mkdir -p /run/lab/tmp

  # Mounted anew, these show our own links and cgroups alone.
  umount -n --lazy /sys
  mount -n -t sysfs -o ro sysfs /sys
  mount -n -t tmpfs lab /sys/fs/cgroup
  while read -r controllers mount _; do
    mkdir "$mount"
    case $controllers in
      unified) mount -n -t cgroup2 cgroup2 "$mount" ;;
      name=*) mount -n -t cgroup -o "none,$controllers" cgroup "$mount" ;;
      *) mount -n -t cgroup -o "$controllers" cgroup "$mount" ;;
    esac
  done <<<"$found"

  # Only the network's settings belong to a namespace. A kubelet insists on these others, so it is shown what it wants.
  mount -n --bind /proc/sys/net /proc/sys/net
  mount -n --rbind /proc/sys /proc/sys
  mount -n -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run/lab)
    echo "${setting#*=}" >"$file"
    mount -n --bind "$file" "/proc/sys/${setting%=*}"
  done

  ip link set lo up
  # This shell stays, as the first process: it reaps orphans, and its end is the end of every other.
  SPACES_LAB_ISOLATED=1 TMPDIR=/run/lab/tmp "$@" || exit
}

PATH=$PATH:/usr/sbin:/sbin
case ${1:?usage: isolate.sh COMMAND...} in
  --janitor | --enter | --inside) "${1#--}" "${@:2}" ;;
  *) outside "$@" ;;
esac
