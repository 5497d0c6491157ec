# The image's stop signal is SIGQUIT, which waits for every job, as GitLab's chart expects.
# Here a stop is a hand-over, so the runner gets SIGTERM in its place.
trap 'kill -TERM "$!"; wait "$!"; exit' QUIT TERM
sh /secrets/podrunner-configure "$@" &
wait "$!" || exit
gitlab-runner run &
wait "$!"
