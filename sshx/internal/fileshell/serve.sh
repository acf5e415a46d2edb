# Serves the requests of package fileshell, with what POSIX asks of sh and its utilities.
# Names are read as data and only ever expanded inside double quotes.
marker=$LATCHKEY_MARKER sudo=$LATCHKEY_SUDO temps= LC_ALL=C
unset LATCHKEY_MARKER LATCHKEY_SUDO CDPATH
export LC_ALL
set +e -f
umask 077
exec 3>&1

say() { printf '%s:%s\n' "$marker" "$*"; }
# After a failure the rest of a file's data is unread, so nothing more can be served.
fail() { say "$@"; exit 1; }
try() { e=$(exec "$@" 2>&1) || fail failed $e; }
decode() { case $1 in *\\*) p=$(printf "$1/") && p=${p%/} ;; *) p=$1 ;; esac; }
# missing tells a path that is absent from one in a folder that we may not search.
missing() { e=$(ls -d "$p" 2>&1); case $e in *"Permission denied") fail failed $e ;; esac; }
owned() {
	[ "$owner" = - ] && return
	[ -n "$(find "$1" -prune -user "${owner%%:*}")" ] || return
	[ "${owner#*:}" = "$owner" ] || [ -n "$(find "$1" -prune -group "${owner#*:}")" ]
}

# A cancelled call ends the input and sends a signal, so either trap can cut the other short.
clean() { trap '' HUP INT PIPE TERM; for t in $temps; do decode "$t"; rm -f "$p"; done; temps=; }
trap clean EXIT
trap 'clean; exit 1' HUP INT PIPE TERM

# A start-up file may have left the home folder, and sudo changes HOME.
home=$HOME
case ${sudo:+$SUDO_USER} in
'') ;;
*[!A-Za-z0-9._-]* | [!A-Za-z_]*) home=$(getent passwd "$SUDO_UID" | cut -d: -f6) ;;
*) eval "home=~$SUDO_USER" ;;
esac
case $home in /*) cd "$home" 2>/dev/null || home= ;; *) home= ;; esac

# receive copies exactly $size bytes to the end of $t, which is its standard output.
if dd if=/dev/null of=/dev/null iflag=fullblock 2>/dev/null; then
	receive() { [ "$size" = 0 ] || exec dd bs="$size" count=1 iflag=fullblock; }
else
	receive() {
		have=$(($(wc -c <"$t"))) && end=$((have + size))
		while [ "$have" -lt "$end" ]; do
			block=$((end - have < 16384 ? end - have : 16384)) before=$have
			dd bs="$block" count=$(((end - have) / block)) || exit
			have=$(($(wc -c <"$t")))
			[ "$have" -gt "$before" ] || exit
		done
	}
fi
received() { fail failed ${e%%?[0-9]+[0-9]* records in*}; }

do_begin() {
	if [ -d "$p" ] || { [ -e "$p" ] && [ ! -f "$p" ] && [ ! -h "$p" ]; }; then fail notfile; fi
	[ -d "$dir" ] || { umask 022; try mkdir -p "$dir"; umask 077; }
	temps="$temps $listed"
	e=$(set -C; exec 2>&1 >"$t"; receive) || received
	say ok
}

do_append() {
	[ -f "$t" ] || fail failed its temporary file was removed
	e=$(exec 2>&1 >>"$t"; receive) || received
	say ok
}

do_commit() {
	if [ "$skip" = true ] && [ -n "$(find "$p" -prune -type f -perm "$mode" 2>/dev/null)" ] && owned "$p" && cmp -s "$t" "$p"; then
		rm -f "$t"
		say same
	else
		if [ "$owner" != - ]; then
			try chown "$owner" "$t"
		elif [ -f "$p" ] && [ ! -h "$p" ]; then
			set -- $(ls -ldn "$p")
			chown "$3:$4" "$t" 2>/dev/null || chgrp "$4" "$t" 2>/dev/null
		fi
		try chmod "$mode" "$t"
		sync "$t" 2>/dev/null
		[ ! -d "$p" ] || fail notfile
		try mv -f "$t" "$p"
		say ok
	fi
	temps=${temps%%" $listed"*}${temps#*" $listed"}
}

do_folder() {
	if [ -e "$p" ] && [ ! -d "$p" ]; then fail notfolder; fi
	if [ -d "$p" ] && [ -n "$(find "$p/." -prune -perm "$mode")" ] && owned "$p/."; then say same; return; fi
	umask 022; try mkdir -p "$p"; umask 077
	[ "$owner" = - ] || try chown "$owner" "$p"
	# GNU chmod keeps a folder's set-ID bits unless it is told to drop them.
	try chmod a-s "$p"
	try chmod "$mode" "$p"
	say ok
}

present() { [ -e "$p" ] || { missing; fail absent; }; try ls -ldnL "$p"; }

do_get() {
	present
	[ -f "$p" ] || fail notfile
	set -- $e
	e=$(exec cat "$p" 2>&1 >&3) || fail failed $e
	say ok "$1"
}

do_list() {
	present
	printf '%.10s.\000' "$e"
	if [ -d "$p" ]; then
		e=$(exec 2>&1 >&3; cd "$p" && exec find . ! -name . -exec sh -c \
			'for f; do printf "%.10s%s\\000" "$(ls -ld "$f")" "$f"; done' sh {} +) || fail failed $e
	fi
	say ok
}

do_owner() {
	present
	set -- $e
	user=$(id -un "$3" 2>/dev/null) group=$(getent group "$4" 2>/dev/null)
	[ -n "$user" ] && [ -n "$group" ] || { set -- "$1" "$2" "$3" "$4" $(ls -ldL "$p"); user=${user:-$7} group=${group:-$8}; }
	say ok "$3:$4:$user:${group%%:*}"
}

do_remove() {
	if [ ! -e "$p" ] && [ ! -h "$p" ]; then missing; say same; return; fi
	[ -h "$p" ] || [ ! -d "$p" ] || fail notfile
	try rm -f "$p"
	say ok
}

do_sweep() {
	c='[A-Z2-7]' && c=$c$c$c$c$c$c$c$c$c$c$c$c$c
	[ ! -d "$p" ] || find "$p/." ! -name . -prune -name ".latchkey-$c$c" -type f -mmin +60 -exec rm -f {} + >/dev/null 2>&1
	say ok
}

say ok
while IFS=' ' read -r mark op size mode owner skip temp path && [ "$mark" = "$marker" ]; do
	decode "$path"
	dir=${p%/*}/ listed=${path%/*}/$temp
	t=$dir$temp
	if [ -n "$home" ] || [ -z "${p##/*}" ]; then
		"do_$op"
	elif [ "$op" = sweep ]; then
		say ok
	else
		fail nohome
	fi
done
