#!/bin/sh
# Becomes a host's init. Runs as PID 1 of fresh pid, mount, uts and ipc namespaces.
# Usage: boot.sh HOST_DIR BASE_DIR SEED_DIR PARTS_DIR [HIERARCHY CGROUP]...
set -eu
umask 022
dir=$1 base=$2 seed=$3 parts=$4
shift 4
name=${dir##*/} disk=$dir/disk root=$dir/root

# /proc is still the machine's, so this is the id by which the machine knows us.
read -r pid _ </proc/self/stat
echo "$pid" >"$dir/pid"

mkdir -p "$disk/upper" "$disk/work" "$root"
mount -t overlay -o "lowerdir=$base,upperdir=$disk/upper,workdir=$disk/work" overlay "$root"
# containerd cannot put its overlays on an overlay.
[ -d "$disk/var-lib" ] || cp -a "$base/var/lib" "$disk/var-lib"
mount --bind "$disk/var-lib" "$root/var/lib"
if [ -n "$parts" ]; then
  mkdir -p "$root/opt/k3s-lab"
  mount --bind -o ro "$parts" "$root/opt/k3s-lab"
fi

mount -t tmpfs -o mode=755 tmpfs "$root/run"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null zero full random urandom tty; do
  cp -a "/dev/$device" "$root/dev/"
done
mkdir "$root/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s null "$root/dev/kmsg"

# Only the network's sysctls are the host's own. The rest belong to the machine.
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount --bind /proc/sys/net "$root/proc/sys/net"
mount -o remount,bind,rw "$root/proc/sys/net"
[ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null "$root/proc/sysrq-trigger"
# The kubelet insists on these values, so it sees plain files.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  key=${setting%=*}
  echo "${setting#*=}" >"$root/run/sysctl-${key##*/}"
  mount --bind "$root/run/sysctl-${key##*/}" "$root/proc/sys/$key"
done

mount -t sysfs -o ro sysfs "$root/sys"
if [ "$1" != /sys/fs/cgroup ]; then
  mount -t tmpfs -o mode=755 tmpfs "$root/sys/fs/cgroup"
  find /sys/fs/cgroup -maxdepth 1 -type l -exec cp -P {} "$root/sys/fs/cgroup/" \;
fi
while [ $# -gt 0 ]; do
  echo 0 >"$2/cgroup.procs"
  mkdir -p "$root$1"
  mount --bind "$2" "$root$1"
  shift 2
done

echo "$name" >/proc/sys/kernel/hostname
if [ ! -e "$disk/installed" ]; then
  cp -RLT "$seed" "$root/usr/local/share/lab"
  chroot "$root" sh /usr/local/share/lab/first-boot.sh "$name"
  touch "$disk/installed"
fi

cd "$root"
mkdir run/machine
pivot_root . run/machine
hash -r
umount -l /run/machine
rmdir /run/machine
mount --make-rshared /
init=/lib/systemd/systemd
[ -x "$init" ] || init=/sbin/init
exec unshare --cgroup setpriv --bounding-set=-sys_time,-sys_module,-sys_rawio,-sys_boot,-syslog \
  env -i container=cdktf-k3s-lab "$init"
