# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash disable=SC2034,SC2207 # bash-completion's conventions

_arbelctl() {
	local cur prev words cword split i command='' choices

	_init_completion -n : -s || return
	case $prev in
	--netdev)
		mapfile -t COMPREPLY < <(compgen -W "$(command ls /sys/class/net)" -- "$cur")
		return
		;;
	--fabric)
		_filedir -d
		return
		;;
	--pid)
		_pids
		return
		;;
	esac
	[[ $split == false ]] || return

	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		--fabric | --netdev | --pid) ((i++)) ;;
		-*) ;;
		*) command=${command:-${words[i]}} ;;
		esac
	done

	case $command,$cur in
	,-*) choices=$(_parse_help "$1") ;;
	,*) choices='stat fault doctor' ;;
	stat,*) choices='--fabric --json --pid --watch' ;;
	doctor,*) choices='--fabric --netdev' ;;
	fault,-*) choices='--fabric --pid' ;;
	fault,*) choices="help $("$1" fault help | sed -n 's/^  \([a-z-]\+\).*/\1/p')" ;;
	*) return ;;
	esac
	COMPREPLY=($(compgen -W "$choices" -- "$cur"))
}

complete -F _arbelctl arbelctl
