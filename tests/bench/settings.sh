#!/bin/sh
# Prints what tune.yml and mixed.yml set on a host, without the spacing and order in which the tools may differ.
set -eu
sysctl vm.swappiness vm.max_map_count vm.dirty_background_ratio vm.dirty_ratio
find /etc/kafka /etc/default /etc/systemd/system /etc/sysctl.d /etc/security/limits.d -path '*kafka*' \
    -printf '%p %y %m %u:%g\n' -type f -exec grep -H . {} + | sed -E 's/[[:blank:]]+/ /g; s/ ?= ?/=/' | sort
