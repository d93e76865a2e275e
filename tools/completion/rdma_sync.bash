# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2207 # bash-completion's conventions

_rdma_sync() {
	local cur prev words cword split

	_init_completion -s || return
	case $prev,$cur in
	-d,* | --ib-dev,*)
		COMPREPLY=($(compgen -W "$(command ls /sys/class/infiniband 2>/dev/null)" -- "$cur"))
		;;
	--source_ip,*) _ip_addresses ;;
	-[nps],* | --iters,* | --port,* | --size,* | --wait,*) ;;
	*,-*)
		COMPREPLY=($(compgen -W "$(_parse_help "$1")" -- "$cur"))
		[[ ${COMPREPLY-} != *= ]] || compopt -o nospace
		;;
	*) _known_hosts_real -- "$cur" ;;
	esac
}

complete -F _rdma_sync rdma_sync_lat rdma_sync_bw
