# shellcheck shell=sh
# Prints what facts are made of. $1 is the folder of custom facts; with a $2, the slow ones are read too.
k_facts() {
  k_custom=$1 k_slow=$2
  k_record files
  tail -n +1 /proc/meminfo /proc/uptime /proc/mounts /proc/self/mountinfo /proc/self/status /proc/self/environ \
    /proc/sys/kernel/version /etc/os-release /etc/debian_version /etc/centos-release /etc/lsb-release /etc/machine-id \
    /etc/localtime /etc/resolv.conf /etc/selinux/config /sys/fs/selinux/enforce /sys/fs/selinux/policyvers \
    /run/systemd/container /sys/class/dmi/id/product_name /sys/class/dmi/id/sys_vendor \
    /sys/class/net/*/address /sys/class/net/*/mtu /sys/class/net/*/type /sys/class/net/*/operstate
  k_record cpus
  grep -E '^(processor|vendor_id|model name|physical id|cpu cores|siblings)' /proc/cpuinfo
  k_record uname
  uname -snrm
  k_record fqdn
  hostname -f
  k_record user
  getent passwd "${LOGNAME:-$(id -u)}"
  k_record locale "${kmend_login_lc_all-}"
  k_record python
  ! command -v python3 >/dev/null || python3 -V
  k_record present
  for k_file in /run/systemd/system /.dockerenv /usr/bin/apt-get /usr/bin/dnf5 /usr/bin/dnf /usr/bin/yum \
    /usr/bin/zypper /usr/bin/pacman /sbin/apk /usr/bin/lsb_release /sys/class/net/*/bridge /sys/class/net/*/bonding; do
    [ ! -e "$k_file" ] || echo "$k_file"
  done

  # `route get` only asks the routing table; nothing is sent. BusyBox has no -batch.
  k_record network
  k_lines=$(printf '%s\n' 'route get 192.0.2.1' 'route get 2001:db8::1' address | ip -o -force -batch -)
  if [ -n "$k_lines" ]; then
    printf '%s\n' "$k_lines"
  else
    ip route get 192.0.2.1
    ip route get 2001:db8::1
    ip -o address
  fi

  set --
  k_devices=''
  while read -r k_name k_at _; do
    case $k_name in /dev/*) k_devices="$k_devices $k_name" ;; /* | *:/*) ;; *) continue ;; esac
    case $k_at in *\\*) k_at=$(printf %s "$k_at" | sed 's/\\/\\0/g') && k_at=$(printf %b "$k_at") ;; esac
    set -- "$@" "$k_at"
  done </proc/mounts
  k_record sizes
  [ $# = 0 ] || timeout 10 stat -f -c '%S %s %b %a %c %d %n' -- "$@"
  k_record devices
  # shellcheck disable=SC2086 # /proc/mounts escapes blanks.
  [ ! -d /dev/disk/by-uuid ] || stat -L -c '%t:%T %n' $k_devices /dev/disk/by-uuid/*

  if command -v vgs >/dev/null && [ -O / ]; then
    k_record has-lvm
    for k_name in ${k_slow:+vgs lvs pvs}; do
      k_record "$k_name"
      case $k_name in
      vgs) set -- vg_name,vg_size,vg_free,lv_count,pv_count ;;
      lvs) set -- lv_name,lv_size,vg_name ;;
      *) set -- pv_name,pv_size,pv_free,vg_name ;;
      esac
      "$k_name" --readonly --noheadings --nosuffix --units g --separator , -o "$1" </dev/null 9>&-
    done
  fi

  for k_file in "$k_custom"/*.fact; do
    [ -f "$k_file" ] || continue
    k_record custom "$k_file"
    if [ -x "$k_file" ]; then
      k_isolated "\"\$k_file\" </dev/null" || k_record failed "$k_file" $?
    else
      cat -- "$k_file"
    fi
  done
  return 0
}
