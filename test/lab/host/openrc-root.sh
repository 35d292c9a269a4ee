#!/bin/sh
# Makes a root file system after Alpine's pattern out of Debian's: BusyBox's init and tools, and OpenRC.
# Usage: openrc-root.sh DEBIAN_DIR PACKAGES_DIR ROOT_DIR
set -eu
debian=$1 packages=$2
cd "$3"

# These are hard links into the other root, so a file is only ever removed or replaced, never written to.
cp -alT "$debian" .
rm -rf etc/init.d/* etc/rc?.d etc/environment etc/systemd usr/lib/systemd usr/bin/systemd* usr/bin/busybox
for program in systemctl journalctl bash rbash dash curl mawk perl apt apt-get dpkg; do
  rm -f "usr/bin/$program"
done
tar -C "$packages" -cf - bin sbin lib etc/rc.conf | tar --keep-directory-symlink -xf -

for applet in $(chroot . busybox --list); do
  # The lab boots a host with options that these two applets lack.
  case $applet in busybox | setpriv | unshare) continue ;; esac
  folder=usr/bin
  [ ! -L "usr/sbin/$applet" ] && [ ! -e "usr/sbin/$applet" ] || folder=usr/sbin
  rm -f "usr/bin/$applet" "usr/sbin/$applet"
  ln -s /usr/bin/busybox "$folder/$applet"
done
sed -i 's#/bin/bash#/bin/sh#' etc/passwd

mkdir -p etc/conf.d etc/logrotate.d etc/runlevels/sysinit etc/runlevels/boot etc/runlevels/default
# Debian's OpenRC complains at every call without this file.
: >etc/insserv.conf
printf '::sysinit:/sbin/openrc sysinit\n::sysinit:/sbin/openrc boot\n::wait:/sbin/openrc default\n' >etc/inittab
cat >etc/init.d/sshd <<'SERVICE'
#!/sbin/openrc-run
command=/usr/sbin/sshd
pidfile=/run/sshd.pid
start_pre() { mkdir -p /run/sshd; }
start() { "$command"; }
stop() { kill "$(cat "$pidfile")"; }
SERVICE
chmod 755 etc/init.d/sshd
ln -s /etc/init.d/sshd etc/runlevels/default/
