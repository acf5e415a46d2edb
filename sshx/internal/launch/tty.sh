# The session leader on a host whose sudoers has requiretty. sudo gets the terminal as its
# controlling one, and pipes as its streams. Arguments: as for sh -c, with the nonce fourth.
stty raw -echo -iexten || exit;
latchkey_nonce=$4;

# A terminal's input cannot end, so it comes in frames: the size in six columns, then the bytes.
# On a terminal, the read of bash would take more than a line.
if dd if=/dev/null of=/dev/null iflag=fullblock 2>/dev/null; then
	copy() { dd bs=$1 count=1 iflag=fullblock; };
else
	copy() { dd bs=1 count=$1; };
fi;
input() { while size=$(copy 6) && [ ${size:-0} -gt 0 ]; do copy $size || exit; done 2>/dev/null; };

# stderr and the status go in frames within stdout, each small enough for one write.
frame() { printf '\036%s:%s;' "$latchkey_nonce" "$1"; };
errors() { while hex=$(dd bs=256 count=1 2>/dev/null | od -An -v -tx1 | tr -d ' \n') && [ -n "$hex" ]; do frame "e$hex"; done; };

exec 3>&1;
{ input | { sh -c "$@" $$ 2>&4 3>&- 4>&-; frame "x$?" >&3; } | cat >&3; } 4>&1 | errors
