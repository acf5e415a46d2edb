if dd if=/dev/null of=/dev/null iflag=nofollow 2>/dev/null; then
	send() { case $r in /proc/*) exec cat "$f" ;; esac; exec dd if="$f" bs=65536 iflag=nofollow; };
else
	send() { exec cat "$f"; };
fi;

# do_get answers "same" for an absent file if the flag optional is set.
do_get() {
	locate;
	[ -e "$r" ] || { has optional || fail absent; say same; return; };
	[ -f "$r" ] || fail notfile;
	enter "$dir";
	try ls -ldnL "$f";
	set -- $e;
	e=$(exec 2>&1 >&3; send) || fail failed ${e%%?[0-9]+[0-9]* records in*};
	say ok "$1";
};

do_list() {
	locate;
	[ -e "$r" ] || fail absent;
	try ls -ldnL "$r";
	printf '%.10s.\000' "$e";
	if [ -d "$r" ]; then
		[ -x "$r" ] || fail denied;
		enter "$r";
		e=$(exec 2>&1 >&3; exec find . ! -name . -exec sh -c 'for f; do printf "%.10s%s\\000" "$(ls -ld "$f")" "$f"; done' sh {} +) || fail failed $e;
	fi;
	say ok;
}
