# Runs the line, and stops it with its children if the session leader dies first.
# Arguments: nonce, the session leader's pid, the login's LC_ALL, the line.
case ${LC_ALL-} in C) LC_ALL=$3; [ -n "$3" ] || unset LC_ALL ;; esac;

# sudo passes a signal on to this shell alone. It must live on, or the line's programs cannot be found.
latchkey_signalled=;
trap latchkey_signalled=yes TERM HUP;
trap : INT QUIT;

# The watchdog.
(
	LC_ALL=C leader=$2;
	with() { grep -l "^$1:.$2\$" /proc/[0-9]*/status; };
	# A session is ours alone if the leader started it, or the sudo that is our parent, as with use_pty.
	# Had that parent died early, ours would be a process whose session we are not in.
	session=$leader;
	[ $PPID -gt 1 ] && read -r stat </proc/self/stat && set -- ${stat##*)} && [ "$4" = $PPID ] && session=$PPID;
	# A signal that has reached the whole process group is passed on only to the session's other groups.
	trap 'kill $(grep -EL "^NSpgid:.($session|$$)\$" $(with NSsid $session) | cut -d/ -f3); exit' TERM HUP;
	# Another user's process gives "not permitted" while it lives.
	gone() { kill -0 $1 && return 1; case $(kill -0 $1 2>&1) in *"o such process"*) ;; *) return 1 ;; esac; };
	tree() { for p in $(with PPid $1 | cut -d/ -f3 | grep . || pgrep -P $1); do echo $p; tree $p; done; };
	until gone $leader; do kill -0 $$ || exit; sleep 0.1 || sleep 1; done;
	# After an ordinary end this shell is gone first, and what the line left in the background stays.
	kill -0 $$ || exit;
	trap '' TERM;
	# A group with the leader's pid as its number holds this session alone. dropbear may make none.
	kill -TERM -$leader $(tree $$)
) </dev/null >/dev/null 2>&1 &

printf %s:ready "$1" >&2;
printf %s:output "$1";
# read takes one byte at a time, so it leaves the rest of the input to the line.
sh -c 'IFS= read -r latchkey && eval "$latchkey"' sh "$4";
set -- $?;
exec 2>/dev/null;
[ -n "$latchkey_signalled" ] || kill -KILL $!;
exit $1
