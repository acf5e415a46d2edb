# Serves the requests of package fileshell, with what POSIX asks of sh and its utilities.
# Names are read as data and only ever expanded inside double quotes.
# Every script here is sent as one line, so each command ends with a semicolon.
marker=$LATCHKEY_MARKER sudo=$LATCHKEY_SUDO LC_ALL=C;
unset LATCHKEY_MARKER LATCHKEY_SUDO CDPATH;
export LC_ALL;
set +e -f;
umask 077;
exec 3>&1;

say() { printf '%s:%s\n' "$marker" "$*"; };
# After a failure the rest of a file's data is unread, so nothing more can be served.
fail() { say "$@"; exit 1; };
try() { e=$(exec "$@" 2>&1) || fail failed $e; };
has() { case ,$flags, in *,$1,*) ;; *) return 1 ;; esac; };
decode() { case $1 in *\\*) p=$(printf "$1/") && p=${p%/} ;; *) p=$1 ;; esac; };
target() { link=$(readlink "$1" && echo x) || fail failed cannot read a link; link=${link%?x}; };

# A start-up file may have left the home folder, and sudo changes HOME.
home=$HOME;
case ${sudo:+${SUDO_USER:-$DOAS_USER}} in
'') ;;
*[!A-Za-z0-9._-]* | [!A-Za-z_]*) home=$(getent passwd "${SUDO_UID:-$DOAS_USER}" | cut -d: -f6) ;;
*) eval "home=~${SUDO_USER:-$DOAS_USER}" ;;
esac;
case $home in /*) cd -P "$home" 2>/dev/null && home=$PWD || home= ;; *) home= ;; esac;

# trusted is true of a link that root owns, or whose owner also owns what it leads to.
trusted() {
	link=$1;
	set -- $(ls -ldn "$link");
	[ "$3" = 0 ] && return;
	set -- "$3" $(ls -ldnL "$link" 2>/dev/null);
	[ "$1" = "$4" ];
};

# resolve sets r to the path $p without links. The flag follow includes its last part.
# On failure it sets problem to a status.
resolve() {
	r= rest=$p hops=0;
	case $p in /*) ;; *) problem=nohome; [ -n "$home" ] || return; r=${home%/} ;; esac;
	while [ -n "$rest" ]; do
		name=${rest%%/*};
		case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac;
		case $name in '' | .) continue ;; ..) r=${r%/*}; continue ;; esac;

		problem=denied; [ -x "$r/" ] || [ ! -d "$r/" ] || return;
		r=$r/$name;
		[ -h "$r" ] && { [ -n "$rest" ] || has follow; } || continue;

		problem=loop; [ $((hops += 1)) -le 40 ] || return;
		problem=unsafe; [ -z "$sudo" ] || trusted "$r" || return;
		# The links in /proc lead where their text does not.
		case $r in /proc/*) continue ;; esac;
		target "$r";
		rest=$link${rest:+/$rest} r=${r%/*};
		case $link in /*) r= ;; esac;
	done;
	r=${r:-/};
};

# locate resolves $p into the folder dir and the name f.
locate() { resolve || fail "$problem" $r; dir=${r%/*} f=./${r##*/}; dir=${dir:-/}; };

# enter changes to a resolved folder. Once there, no link that is put in its place can lead us astray.
enter() {
	cd -P "$1" 2>/dev/null || fail failed cannot enter $1;
	[ -z "$sudo" ] || case $1 in "$PWD" | /proc/*) ;; *) fail unsafe $1 ;; esac;
};

do_load() { IFS= read -r code && eval "$code"; say ok; };

while IFS=' ' read -r mark op size mode owner flags temp path && [ "$mark" = "$marker" ]; do
	decode "$path";
	"do_$op";
done
