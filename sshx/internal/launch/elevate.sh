# Becomes sudo or doas, as the mode asks, and then the supervisor.
# Arguments: mode, nonce, user, the supervisor's script, the line, the session leader's pid.
latchkey_mode=$1 latchkey_nonce=$2 latchkey_user=$3;
printf '%s:pids %s %s;' "$2" "$6" $$ >&2;
set -- sh -c "$4" sh "$2" "$6" "${LC_ALL-}" "$5";
case $latchkey_mode in login | root) exec "$@" ;; esac;

# The client reads sudo's messages, so they must not be translated.
export LC_ALL=C;
if command -v sudo >/dev/null; then :; elif command -v doas >/dev/null; then
	exec doas -n -u "${latchkey_user:-root}" -- "$@";
fi;
set -- ${latchkey_user:+-u "$latchkey_user"} -- "$@";
case $latchkey_mode in ask) exec sudo -S -p "$latchkey_nonce%%ask" "$@" ;; esac;
exec sudo -n "$@"
