# Describes many paths with one stat and one checksum program, since a process for each would be slow.
if stat -c %f / >/dev/null 2>&1; then
	describe() { stat -c '%f %u %g %s %U:%G' "$@"; };
else
	describe() {
		for f; do
			set -- $(ls -ldn "$f"); printf '%s ' "$1" "$3" "$4" "${5%,}";
			set -- $(ls -ld "$f"); echo "$3:$4";
		done;
	};
fi;

sum=;
for c in sha256sum 'shasum -a 256' 'sha256 -r' 'openssl dgst -sha256 -r'; do
	command -v "${c%% *}" >/dev/null && sum=$c && break;
done;
newline=$(printf '\nx'); newline=${newline%x};

record() { printf '%s %s\000' "$@"; };

# do_stat reads $size paths. It sends a record for each, a line for each that exists, and a line for each "batch".
do_stat() {
	batch=;
	set --;
	while [ $((size -= 1)) -ge 0 ] && IFS= read -r path; do
		decode "$path";
		resolve || { record "$problem" "$r"; continue; };
		[ -e "$r" ] || [ -h "$r" ] || { record absent; continue; };
		set -- "$@" "$r";
		if [ -h "$r" ]; then target "$r"; record link "$link";
		elif [ ! -f "$r" ] || [ -z "$sum" ] || ! has sum; then [ -r "$r" ] && record ok || record unreadable;
		elif [ ! -r "$r" ]; then record unreadable;
		else
			# Checksum programs differ in how they print such names.
			case $r in
			*"$newline"* | *\\*) record sum "$($sum <"$r")" ;;
			*) record batch; batch=$batch$r$newline ;;
			esac;
		fi;
	done;

	[ $# = 0 ] || describe "$@" 2>/dev/null;
	[ -z "$batch" ] || (IFS=$newline; set -- $batch; unset IFS; $sum "$@" 2>/dev/null | cut -c-64);
	say ok;
}
