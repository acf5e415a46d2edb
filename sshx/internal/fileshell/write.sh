# temps lists the temporary files by their random part, and temp_PART holds the path of each.
temps= lock=;
discard() { eval "t=\$temp_$1"; rm -rf "$t" "$t.old" "$t.d"; };
forget() { id=${temp#*-}; temps=${temps%%" $id"*}${temps#*" $id"}; unset "temp_$id"; };

# A cancelled call ends the input and sends a signal, so either trap can cut the other short.
clean() { trap '' HUP INT PIPE TERM; for id in $temps; do discard "$id"; done; [ -z "$lock" ] || rm -rf "$lock"; temps= lock=; };
trap clean EXIT;
trap 'clean; exit 1' HUP INT PIPE TERM;

# append copies exactly $size bytes to the end of the file $t.
if dd if=/dev/null of=/dev/null iflag=fullblock oflag=nofollow 2>/dev/null; then
	append() { [ "$size" = 0 ] || exec dd bs="$size" count=1 iflag=fullblock of="$t" oflag=append,nofollow conv=notrunc; };
elif dd if=/dev/null of=/dev/null iflag=fullblock 2>/dev/null; then
	append() { [ "$size" = 0 ] || exec dd bs="$size" count=1 iflag=fullblock >>"$t"; };
else
	append() {
		have=$(($(wc -c <"$t"))) && end=$((have + size));
		while [ "$have" -lt "$end" ]; do
			block=$((end - have < 16384 ? end - have : 16384)) before=$have;
			dd bs="$block" count=$(((end - have) / block)) >>"$t" || exit;
			have=$(($(wc -c <"$t")));
			[ "$have" -gt "$before" ] || exit;
		done;
	};
fi;
appended() { fail failed ${e%%?[0-9]+[0-9]* records in*}; };

has_mode() { [ -n "$(find "$1" -prune -perm "$mode")" ]; };
has_user() { [ -n "$(find "$1" -prune -user "${owner%%:*}" 2>/dev/null)" ]; };
has_owner() {
	[ "$owner" = - ] && return;
	has_user "$1" || return;
	[ "${owner#*:}" = "$owner" ] || [ -n "$(find "$1" -prune -group "${owner#*:}")" ];
};
# Some file systems take a mode and ignore it.
set_mode() { try chmod "$mode" "$1"; has_mode "$1" || fail mode; };

# make_folder enters a folder, which it creates with its parents if need be.
# A new folder inside one of the owner's own becomes the owner's too.
make_folder() {
	[ -d "$1" ] && { enter "$1"; return; };
	[ ! -e "$1" ] || fail notfolder;
	up=${1%/*};
	make_folder "${up:-/}";

	heir=;
	if [ "$owner" != - ] && has_user .; then
		case $owner in *:*) heir=$owner ;; *) heir=$(set -- $(ls -ldn .); echo "$3:$4") ;; esac;
	fi;
	umask 022; try mkdir -p "./${1##*/}"; umask 077;
	enter "$1";
	[ -z "$heir" ] || try chown "$heir" .;
};

do_folder() {
	locate;
	if [ -d "$r" ]; then
		has keep || { has_mode "$r" && has_owner "$r"; } && { say same; return; };
	else
		[ ! -e "$r" ] || fail notfolder;
		make_folder "$dir";
		try mkdir -p "$f";
	fi;

	# Only root can enter a folder whatever its mode.
	[ -z "$sudo" ] || { enter "$r"; r=.; };
	[ "$owner" = - ] || try chown "$owner" "$r";
	# GNU chmod keeps a folder's set-ID bits unless it is told to drop them.
	try chmod a-s "$r";
	set_mode "$r";
	say ok;
};

check_target() {
	[ ! -h "$f" ] || has replacelink || fail link;
	if [ -d "$f" ] || { [ -e "$f" ] && [ ! -f "$f" ] && [ ! -h "$f" ]; }; then fail notfile; fi;
};

# written sets t to the file that a request's data goes to.
written() { t=./$temp; has old && t=$t.old; has inplace && t=$f; };

do_begin() {
	locate;
	make_folder "$dir";
	check_target;
	written;
	if has inplace; then
		[ ! -h "$f" ] || try rm -f "$f";
		[ -e "$f" ] || e=$(set -C; exec 2>&1 >"$f") || fail failed $e;
		[ -w "$f" ] || fail denied;
		has_owner "$f" || try chown -h "$owner" "$f";
		has_mode "$f" || set_mode "$f";
		e=$(exec 2>&1 >"$f"; append) || appended;
	else
		id=${temp#*-};
		eval "temp_$id=\${dir%/}/\$temp";
		case $temps in *" $id"*) ;; *) temps="$temps $id" ;; esac;
		e=$(set -C; exec 2>&1 >"$t"; append) || { [ -e "$t" ] || fail notemp $e; appended; };
	fi;
	say ok;
};

do_append() {
	locate;
	enter "$dir";
	written;
	[ -f "$t" ] && [ ! -h "$t" ] || fail failed its temporary file was removed;
	e=$(exec 2>&1; append) || appended;
	say ok;
};

do_discard() { discard "${temp#*-}"; forget; say same; };

# take_lock makes the folder that lets one edit at a time commit here. A commit takes moments, so an old lock is a dead one's.
take_lock() {
	waited=0;
	until e=$(mkdir .latchkey-lock 2>&1); do
		case $e in *"File exists") ;; *) fail notemp $e ;; esac;
		[ $((waited += 1)) -le 3000 ] || fail failed another edit holds $dir/.latchkey-lock;
		[ -z "$(find .latchkey-lock -prune -mmin +1 2>/dev/null)" ] || rm -rf .latchkey-lock;
		sleep 0.05 2>/dev/null || sleep 1;
	done;
	lock=${dir%/}/.latchkey-lock;
};

# stage moves the new file into a private folder, and enters that. There it can have the old
# file's wider mode for a moment, and the owner of the folder around it cannot swap it for a link.
stage() {
	if has edit; then take_lock; private=$lock; else try mkdir "$t.d"; private=${dir%/}/$temp.d; fi;
	ours=; [ -O "$t" ] && ours=yes;
	enter "$private";
	[ -O . ] || [ -z "$ours" ] || fail unsafe $private;
	try mv "../$temp" new;
	[ -f new ] && [ ! -h new ] || fail failed its temporary file was replaced;
	t=./new f=.$f;
};

# inherit gives the new file the owner, ACL, security label and other extended attributes of the old one.
inherit() {
	set -- $(ls -ldn "$f");
	has edit && [ "$2" != 1 ] && fail hardlink;
	if ! chown "$3:$4" "$t" 2>/dev/null; then
		has edit && fail owner;
		chgrp "$4" "$t" 2>/dev/null || ! has keepgroup || fail owner;
	fi;
	has edit || [ "$owner" = - ] || try chown "$owner" "$t";

	if e=$(cp --attributes-only --preserve=mode,xattr "$f" "$t" 2>&1); then
		case $1 in *+) case $(ls -ldn "$t") in ??????????+*) ;; *) fail attributes ;; esac ;; esac;
		has edit || try chmod "$mode" "$t";
		return;
	fi;

	# This cp cannot copy them, so go on only if there is no sign of any.
	case $e in *"setting attribute"* | *"preserving "*) fail attributes $e ;; esac;
	case $1 in *[+.]) fail attributes ;; esac;
	[ -z "$(getfacl -s "$f" 2>/dev/null; getfattr -m - "$f" 2>/dev/null)" ] || fail attributes;

	# The ls of busybox marks no ACL. If the group has more access than others, that may be an ACL's mask.
	if has edit || has keepgroup; then
		case $e in *BusyBox*)
			case $1 in ????r??-* | ?????w??-* | ??????[xs]??[-T]*) getfacl "$f" >/dev/null 2>&1 || fail attributes ;; esac ;;
		esac;
	fi;
	try chmod "$mode" "$t";
};

# check_written takes one process where all is well, since small files cost little else.
check_written() {
	[ -z "$(find "$t" -prune -size "${size}c" -perm "$mode")" ] || return;
	[ -n "$(find "$t" -prune -size "${size}c")" ] || fail failed the new file does not have the size that was sent;
	# An edit takes the mode that the old file has now.
	has edit && ! has absent || fail mode;
};

rename() { e=$(mv -f "$t" "$f" 2>&1) || fail norename $e; };

# rename_if_unchanged is false if another writer got in first.
rename_if_unchanged() {
	has absent && { [ ! -e "$f" ] && [ ! -h "$f" ] && { ln "$t" "$f" 2>/dev/null || { [ ! -e "$f" ] && rename; }; }; return; };

	ln "$f" previous 2>/dev/null || { cmp -s "$f" "../$temp.old" && rename; return; };
	cmp -s previous "../$temp.old" && [ previous -ef "$f" ] || return;
	rename;
	# A writer that takes no lock may have come between the comparison and the rename.
	cmp -s previous "../$temp.old" || { try mv -f previous "$f"; return 1; };
};

do_commit() {
	locate;
	enter "$dir";
	check_target;
	written;
	if has inplace; then
		# Writing clears the set-ID bits.
		has_mode "$f" || set_mode "$f";
		sync "$f" 2>/dev/null;
		say ok;
		return;
	fi;

	private= result=ok;
	if has edit || [ -f "$f" ] || [ ! -O . ]; then stage; fi;
	if [ -f "$f" ] && [ ! -h "$f" ]; then
		inherit;
	else
		[ "$owner" = - ] || try chown "$owner" "$t";
		try chmod "$mode" "$t";
	fi;
	sync "$t" 2>/dev/null;
	check_written;

	if has edit; then rename_if_unchanged || result=conflict; else rename; fi;
	if [ -n "$private" ]; then cd ..; lock=; rm -rf "./${private##*/}" "./$temp.old"; fi;
	forget;
	say $result;
};

do_remove() {
	locate;
	[ -e "$r" ] || [ -h "$r" ] || { say same; return; };
	[ -h "$r" ] || [ ! -d "$r" ] || fail notfile;
	enter "$dir";
	try rm -f "$f";
	say ok;
};

do_sweep() {
	c='[A-Z2-7]' && c=$c$c$c$c$c$c$c$c$c$c$c$c$c && c=.latchkey-$c$c;
	if resolve && [ -d "$r" ]; then
		(enter "$r"; find . ! -name . -prune \( -name "$c" -type f -o -name "$c.old" -o -name "$c.d" \) -mmin +60 -exec rm -rf {} +) >/dev/null 2>&1;
	fi;
	say ok;
}
