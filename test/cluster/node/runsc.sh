#!/bin/sh
# Lets containerd's shim for runc drive runsc, as Debian has no shim for it.
# The shim calls: --root ROOT --log FILE --log-format json COMMAND [OPTION...] ID
root=$2 command=$7
for id; do
	case $before in --bundle) bundle=$id ;; --pid-file) pid_file=$id ;; esac
	before=$id
done
# "host" is the pod's network namespace. On recent kernels this runsc takes every one for the node's, and will not put its own stack there.
runsc="{{.Runsc}} --ignore-cgroups --network=host"
unstarted=$root/$id.unstarted

case $command in
create)
	grep -q '"io.kubernetes.cri.container-type":"container"' "$bundle/config.json" || exec $runsc "$@"
	# A container in a sandbox takes its streams at its start, but the shim gives them now.
	$runsc "$@" && $runsc "$1" "$2" "$3" "$4" "$5" "$6" start "$id" && : >"$unstarted" || exit
	# Nor has it a process on the host, so this one ends in its place, once the shim has started it.
	(
		code=$($runsc --root "$root" wait "$id" | sed -n 's/.*"exitStatus": *\([0-9]*\).*/\1/p')
		while [ -e "$unstarted" ]; do sleep 0.1; done
		exit "${code:-137}"
	) >/dev/null 2>&1 &
	printf %s $! >"$pid_file"
	;;
start) rm "$unstarted" 2>/dev/null || exec $runsc "$@" ;;
delete) rm -f "$unstarted" && exec $runsc "$@" ;;
kill)
	# The shim knows only runc's words for a container that has ended.
	said=$($runsc "$@" 2>&1) && exit
	echo "$said" | sed -E 's/.*(not running|state stopped).*/container not running/'
	exit 1
	;;
*) exec $runsc "$@" ;;
esac
