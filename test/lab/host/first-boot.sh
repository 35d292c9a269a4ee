#!/bin/sh
# Turns a shared root file system into one particular host. Runs once, inside that host's root.
set -eu
name=$1
seed=/usr/local/share/lab
units=/usr/lib/systemd/system

echo "$name" >/etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >/etc/hosts
: >/etc/resolv.conf
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

rm -f /etc/ssh/ssh_host_*
for type in ed25519 ecdsa; do
  ssh-keygen -q -N '' -t "$type" -f "/etc/ssh/ssh_host_${type}_key"
done
ssh-keygen -q -N '' -t rsa -b 2048 -f /etc/ssh/ssh_host_rsa_key

shell=/bin/bash
[ -x "$shell" ] || shell=/bin/sh
for user in ops guest; do
  useradd --create-home --shell "$shell" --password '*' "$user"
done
for home in /root /home/ops /home/guest; do
  install -d -m 700 -o "${home##*/}" "$home/.ssh"
  install -m 600 -o "${home##*/}" "$seed/authorized_keys" "$home/.ssh/"
done
printf 'ops ALL=(ALL) NOPASSWD: ALL\nguest ALL=(ALL) ALL\n' >/etc/sudoers.d/lab
chmod 440 /etc/sudoers.d/lab

ln -s /usr/lib/cni/* /usr/local/sbin/
install -m 755 "$seed/flannel.sh" /usr/local/sbin/flannel
mv /usr/sbin/runc /usr/sbin/runc.real
install -m 755 "$seed/runc.sh" /usr/sbin/runc

# k3s's uninstall script deletes the images folder, so every start of the service fills it again.
images=/var/lib/rancher/k3s/agent/images
install -D -m 644 -t "$images" "$seed/busybox.tar"
if [ -x /sbin/openrc ]; then
  for service in k3s k3s-agent; do
    echo "start_post() { install -D -m 644 -t $images $seed/busybox.tar; }" >"/etc/conf.d/$service"
  done
  exit
fi

for service in k3s k3s-agent; do
  mkdir -p "$units/$service.service.d"
  printf '[Service]\nExecStartPre=/usr/bin/install -D -m 644 -t %s %s\n' "$images" "$seed/busybox.tar" \
    >"$units/$service.service.d/lab-images.conf"
done

mkdir -p /etc/systemd/journald.conf.d /var/log/journal
printf '[Journal]\nStorage=persistent\nRateLimitIntervalSec=0\nReadKMsg=no\nAudit=\n' \
  >/etc/systemd/journald.conf.d/lab.conf

# These would reach the machine or the outside, except containerd, which k3s starts itself.
for unit in containerd.service systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service \
  systemd-timesyncd.service systemd-pstore.service systemd-journald-audit.socket console-getty.service getty.target \
  proc-sys-fs-binfmt_misc.automount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
  sys-fs-fuse-connections.mount dev-hugepages.mount timers.target e2scrub_reap.service; do
  ln -sf /dev/null "/etc/systemd/system/$unit"
done
