# Completion for stackctl(1). Commands and options come from its --help, so they can't fall behind.
# shellcheck shell=bash disable=SC2154 # _init_completion sets cur, prev, words and cword

_stackctl_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_stackctl_value() {
	case $prev in
	-p | --pid) _pids ;;
	-e | --event) _stackctl_offer "$("${words[0]}" profile --event= 2>&1 | grep -oP '[a-z-]+(?=,| or)')" ;;
	--cgroup | --debug-dir) _filedir -d ;;
	-o | --output | --socket) _filedir ;;
	--value) _stackctl_offer "arg0 arg1 arg2 arg3 arg4 arg5 retval" ;;
	--unit) _stackctl_offer "$(systemctl list-units --plain --no-legend 2>/dev/null | cut -d' ' -f1)" ;;
	--container | -d | --duration | --label | --max-depth | --max-stacks) ;;
	-F | --frequency | -c | --period | -m | --min-duration | --probability | -i | --interval) ;;
	-f | --format)
		case ${words[1]} in
		dump) _stackctl_offer "text json" ;;
		status) _stackctl_offer "text json prometheus" ;;
		trace) _stackctl_offer "text json folded summary pprof html svg speedscope" ;;
		*) _stackctl_offer "summary json folded pprof html svg speedscope" ;;
		esac
		;;
	*) return 1 ;;
	esac
	return 0
}

_stackctl() {
	local cur prev words cword i
	_init_completion -n : || return

	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	if ((cword == 1)); then
		_stackctl_offer "--help --version $("$1" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
	elif _stackctl_value; then
		return
	elif [[ ${words[1]} == dump && $cur == [0-9]* ]]; then
		_pids
	elif [[ ${words[1]} == trace && $cword == 2 && $cur != -* ]]; then
		_stackctl_offer "uprobe: uretprobe: usdt: tracepoint: rawtracepoint: kprobe: kretprobe:"
		__ltrim_colon_completions "$cur"
		compopt -o nospace 2>/dev/null
	else
		_stackctl_offer "$("$1" "${words[1]}" --help 2>/dev/null |
			sed -n '/^Options:/,$s/^ *\(-., \)\?\(--[a-z-]\+\).*/\2/p')"
	fi
}

complete -F _stackctl stackctl
