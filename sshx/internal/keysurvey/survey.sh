# Says which accounts there are and where sshd looks for their keys. Then it reads the files
# whose paths come on stdin. Each record starts with a line that holds the marker.
marker=$LATCHKEY_MARKER
PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin
LC_ALL=C
export LC_ALL
record() { printf '\n%s %s %s\n' "$marker" "$1" "${2-}"; }

# find_listener sets sshd, config and override from the command line of the sshd that
# this shell descends from, since it may have been given another configuration.
find_listener() {
	sshd=sshd config=/etc/ssh/sshd_config override= title= pid=$$
	while [ "${pid:-0}" -gt 0 ] && read -r stat 2>/dev/null <"/proc/$pid/stat"; do
		case $stat in *'(sshd) '*)
			title=$(tr '\0' ' ' <"/proc/$pid/cmdline")
			case $title in *'[listener]'* | /*) break ;; esac
			title=
		esac
		[ -n "$SSH_CONNECTION" ] || [ "$pid" = $$ ] || ancestors="$ancestors /proc/$pid/environ"
		set -- ${stat##*) }
		pid=$2
	done

	title=${title#sshd: }
	set -f
	set -- ${title%%\[listener\]*}
	set +f
	[ ! -x "${1:-}" ] || sshd=$1
	while [ $# -gt 0 ]; do
		case $1 in
		-f | -[A-Za-z]f) config=$2 ;;
		-f?*) config=${1#-f} ;;
		*[Aa]uthorized[Kk]eys[Ff]ile*)
			override=${1#-o}
			while [ $# -gt 1 ] && [ "${2#-}" = "$2" ]; do shift; override="$override $1"; done
		esac
		shift
	done
}

# read_config shows the lines that can give another client other files than this one.
read_config() {
	while IFS=' 	=' read -r keyword rest || [ -n "$keyword" ]; do
		case $keyword in
		[Mm][Aa][Tt][Cc][Hh]) matches=yes; record match "$rest" ;;
		[Aa][Uu][Tt][Hh][Oo][Rr][Ii][Zz][Ee][Dd][Kk][Ee][Yy][Ss][Ff][Ii][Ll][Ee]) record setting "$rest" ;;
		[Ii][Nn][Cc][Ll][Uu][Dd][Ee])
			[ "$2" -lt 16 ] || continue
			cd /etc/ssh 2>/dev/null
			for included in $rest; do read_config "$included" $(($2 + 1)); done
		esac
	done <"$1"
} 2>/dev/null

# ask sets files to those of an account. It fails if sshd does not answer.
ask() {
	files=$("$sshd" $mode ${scratch:+-h "$scratch/key"} -f "$config" ${override:+-o "$override"} -C "user=$1,$connection" 2>/dev/null </dev/null)
	[ -n "$files" ] || return
	# The shell's own ${files#*pattern} takes quadratic time.
	files=$(printf '%s\n' "$files" | sed -n 's/^[Aa]uthorized[Kk]eys[Ff]ile //p')
	[ -n "$files" ]
}

# -T needs a host key that it can read, so anyone but root makes one. -G needs none, but came only with 9.3.
find_mode() {
	if [ ! -O / ] && scratch=$(mktemp -d 2>/dev/null); then
		trap 'rm -rf "$scratch"' EXIT
		ssh-keygen -q -t ed25519 -N '' -f "$scratch/key" </dev/null >/dev/null 2>&1
	fi
	for mode in -T '-G -T'; do ask "$1" && return; done
}

accounts() {
	if [ -n "$LATCHKEY_ALL" ]; then
		# A directory service need not list its users, so ask for those who have a home too.
		set -- ${SUDO_USER:+"$SUDO_USER"} ${LATCHKEY_ACCOUNT:+"$LATCHKEY_ACCOUNT"}
		for home in /home/* /Users/*; do [ ! -d "$home" ] || set -- "$@" "${home##*/}"; done
		getent passwd 2>/dev/null || cat /etc/passwd
		[ $# = 0 ] || getent passwd "$@" 2>/dev/null || ! command -v dscl >/dev/null || for name; do id -P "$name" | cut -d: -f1-4,8-; done
	else
		set -- "${USER:-$(id -un)}"
		getent passwd "$1" 2>/dev/null || printf '%s:x:%s:%s::%s:\n' "$1" "$(id -u)" "$(id -g)" "$HOME"
	fi
}

ancestors= matches= scratch= asked=
if [ -n "$LATCHKEY_OPENSSH" ]; then
	find_listener
	read_config "$config" 0
	# sudo drops this variable.
	[ -z "$matches" ] || : "${SSH_CONNECTION:=$(cat /dev/null $ancestors 2>/dev/null | tr '\0' '\n' | sed -n 's/^SSH_CONNECTION=//p')}"
	set -- $SSH_CONNECTION
	connection=host=${1:-localhost},addr=${1:-127.0.0.1}${4:+,laddr=$3,lport=$4}
	find_mode "${USER:-root}" && asked=yes && record default "$files"
fi

seen=:
while IFS=: read -r name _ uid gid _ home _; do
	case $name in '' | '#'* | +*) continue ;; esac
	case $seen in *":$name:"*) continue ;; esac
	seen=$seen$name:
	record account "$name:$uid:$gid:$home"
	[ -z "$asked" ] || [ -z "$matches" ] || { ask "$name" && record files "$files"; }
done <<END
$(accounts)
END
record ready

# absent is true only if the nearest folder that exists may be searched.
absent() {
	folder=${1%/*}
	until [ -z "$folder" ] || [ -e "$folder" ]; do folder=${folder%/*}; done
	[ -x "$folder/" ] || [ ! -d "$folder/" ]
}

IFS=
while read -r pattern; do
	record pattern "$pattern"
	# Since 10.0, sshd expands wildcards.
	for path in $pattern; do
		if [ -f "$path" ]; then
			record file "$path"
			head -c "$LATCHKEY_LIMIT" "$path" 2>/dev/null </dev/null || record unreadable
		elif ! absent "$path"; then
			record file "$path"
			record unreadable
		elif [ ! -d "${path%/*}/" ]; then
			record nofolder
		fi
	done
done
record end
