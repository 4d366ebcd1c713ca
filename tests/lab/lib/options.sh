# shellcheck shell=bash disable=SC2034
# Turns a lab's options into the variables that the other scripts read.

parse_options() {
    size=3 second_size=0 controller_count=0 racks=0
    light='' python='' kafka='' quick='' colocated='' zookeeper='' secured='' layouts=''
    while (($#)); do
        case $1 in
        --hosts | --racks | --controllers | --second-cluster)
            [[ ${2:-} =~ ^([1-9][0-9]?|1[0-9][0-9]|200)$ ]] || fail "$1 takes a number from 1 to 200"
            ;;&
        --hosts) size=$2 && shift ;;
        --light) light=yes ;;
        --python) python=yes ;;
        --kafka) kafka=yes ;;
        --quick) kafka=yes quick=yes ;;
        --racks) kafka=yes racks=$2 && shift ;;
        --controllers) kafka=yes controller_count=$2 && shift ;;
        --colocated) kafka=yes colocated=yes ;;
        --zookeeper) kafka=yes zookeeper=yes ;;
        --second-cluster) kafka=yes second_size=$2 && shift ;;
        --secured) kafka=yes secured=yes ;;
        --layouts) kafka=yes layouts=yes ;;
        *) fail "unknown option $1; run 'lab' alone for the list" ;;
        esac
        shift
    done
    [[ -z $light || -z $kafka ]] || fail "--light hosts have no systemd to run Kafka"
    [[ -z $zookeeper || $secured$controller_count == 0 ]] || fail "--secured and --controllers need KRaft, not --zookeeper"
    [[ -z $layouts ]] || ((size >= 3)) || fail "--layouts needs three hosts or more"
    [[ -z $colocated ]] || ((controller_count > 0 && controller_count <= size)) ||
        fail "--colocated needs --controllers N, with N no more than --hosts"

    mapfile -t first_cluster < <(seq -f broker%g "$size")
    mapfile -t second_cluster < <(seq -f broker%g $((size + 1)) $((size + second_size)))
    brokers=("${first_cluster[@]}" "${second_cluster[@]}")
    if [[ -n $colocated ]]; then
        controllers=("${brokers[@]:0:controller_count}")
        hosts=("${brokers[@]}")
    else
        mapfile -t controllers < <(seq -f controller%g "$controller_count")
        hosts=("${brokers[@]}" "${controllers[@]}")
    fi
    ((${#hosts[@]} <= 240)) || fail "the lab's network has room for 240 hosts"
}
