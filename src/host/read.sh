# shellcheck shell=sh
# shellcheck disable=SC2154 # k_separator and k_small are set by the line that is sent ahead of the prelude.
# Reports paths and kernel values, many to a process.

k_newline='
'
k_count=0 k_queued='' k_items='' k_limits='' k_link='' k_entered=''

# Has k_flush report the attributes of $1, and its content if it is a file of at most $2 bytes.
k_queue() {
  case $k_queued in *"$k_separator$2$1$k_separator"*) return ;; esac
  k_count=$((k_count + 1))
  eval "k_item_$k_count=\$1"
  k_queued=$k_queued$k_separator$2$1$k_separator k_items="$k_items \"\$k_item_$k_count\"" k_limits="$k_limits$2 "
  [ "$k_count" -lt 64 ] || k_flush
}

# Ends a series of k_path and k_folder.
k_flush() {
  [ "$k_count" = 0 ] || eval "k_details $k_items"
  k_count=0 k_queued='' k_items='' k_limits='' k_link='' k_entered=''
}

k_details() {
  # If a path has gone since the walk, the lines no longer match the paths.
  k_stats=$(stat -c %s:%a:%u:%g:%U:%G -- "$@") || k_stats=''
  for k_item; do
    shift
    k_limit=${k_limits%% *} k_limits=${k_limits#* }
    k_attributes=${k_stats%%"$k_newline"*} k_stats=${k_stats#*"$k_newline"}
    [ -n "$k_attributes" ] || k_attributes=$(stat -c %s:%a:%u:%g:%U:%G -- "$k_item") || continue
    k_record attributes "$k_item" "$k_attributes"
    if [ "${k_attributes%%:*}" -gt "$k_limit" ] || ! [ -f "$k_item" ]; then
      continue
    elif k_is_steady; then
      k_record size "$k_item" "${k_attributes%%:*}"
      set -- "$@" "$k_item"
    else
      k_record content "$k_item"
      cat -- "$k_item" || k_record unreadable "$k_item"
    fi
  done
  [ $# = 0 ] || { k_record joined '' && cat -- "$@"; }
}

# Can k_item share a `cat` with others, and be cut out again by its size? Only root may be able to change that size.
# A second try, which has a higher limit, goes alone.
k_is_steady() {
  case $k_item in /proc/* | /sys/*) return 1 ;; esac
  k_mode=${k_attributes#*:}
  case ${k_mode%:*:*:*} in *[0145][0145]:0) [ "$k_limit" -le "$k_small" ] && [ -r "$k_item" ] ;; *) return 1 ;; esac
}

# Reports every folder and link on the way to $1, and leaves the resolved path in k_at. Fails if nothing is there.
k_walk() {
  k_rest=$1 k_at='' k_hops=0
  while [ -n "$k_rest" ]; do
    k_name=${k_rest%%/*}
    case $k_rest in */*) k_rest=${k_rest#*/} ;; *) k_rest='' ;; esac
    case $k_name in
    '' | .) continue ;;
    ..) k_at=${k_at%/*} && continue ;;
    esac
    k_next=$k_at/$k_name
    case $k_entered/ in "$k_next"/*) k_at=$k_next && continue ;; esac
    if [ -L "$k_next" ]; then
      [ "$k_next" = "$k_link" ] || { k_link='' && k_link_to=$(readlink -- "$k_next") && k_link=$k_next; } || return
      k_record link "$k_next" "$k_link_to"
      [ -n "$k_rest" ] || k_queue "$k_next" -1
      k_hops=$((k_hops + 1))
      [ "$k_hops" -le 40 ] || return
      case $k_link_to in /*) k_at='' ;; esac
      k_rest=$k_link_to${k_rest:+/$k_rest}
    elif [ -d "$k_next" ]; then
      k_record directory "$k_next"
      k_at=$k_next k_entered=$k_next
    elif [ -e "$k_next" ]; then
      if [ -f "$k_next" ]; then k_record file "$k_next"; else k_record special "$k_next"; fi
      k_at=$k_next
      return 0
    else
      if [ -x "$k_at/" ]; then k_record absent "$k_next"; else k_record denied "$k_next"; fi
      return 1
    fi
  done
}

# Reports the path $1, with its content if it is a file of at most $2 bytes.
k_path() {
  ! k_walk "$1" || k_queue "${k_at:-/}" "$2"
}

# Lists the names in the folder $1 that end in $2, and reports each as k_path does.
k_folder() {
  k_walk "$1" && [ -d "$k_at" ] || return 0
  k_listed=$k_at
  [ -r "$k_listed" ] || return 0
  k_record listing "$k_listed" "$2"
  for k_file in "$k_listed"/*"$2"; do
    [ -e "$k_file" ] || [ -L "$k_file" ] || continue
    k_record name "$k_listed" "$2" "${k_file##*/}"
    k_path "$k_file" "$k_small"
  done
}

# Reports kernel values. `read` would not do: dash takes a byte at a time, and the kernel gives only the first.
k_kernel() {
  for k_file; do
    [ ! -w "$k_file" ] || k_record writable "$k_file"
  done
  k_record values
  grep -s -a -H -m 1 -e '' -- "$@"
}
