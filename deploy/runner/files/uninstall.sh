# A release whose runner cannot start has no jobs, and must still be removable.
sh /secrets/podrunner-configure "$@" || exit 0
exec gitlab-runner drain --uninstall
