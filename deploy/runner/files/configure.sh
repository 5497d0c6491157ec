# Writes config.toml, with no call to GitLab. Its arguments are flags of `gitlab-runner configure`.
set -eu

# take exports the content of a file in /secrets, if there is one, under a name.
take() {
  if [ -s "/secrets/$2" ]; then export "$1=$(cat "/secrets/$2")"; fi
}

configure() (
  take CACHE_S3_ACCESS_KEY accesskey
  take CACHE_S3_SECRET_KEY secretkey
  take CACHE_AZURE_ACCOUNT_NAME azure-account-name
  take CACHE_AZURE_ACCOUNT_KEY azure-account-key
  take CACHE_GCS_ACCESS_ID gcs-access-id
  if [ -s /secrets/gcs-private-key ]; then
    # A key cut out of Google's JSON has \n in place of its line ends.
    export "CACHE_GCS_PRIVATE_KEY=$(sed 's/\\n/\n/g' /secrets/gcs-private-key)"
  fi
  # GitLab's chart once spelled this key with a letter missing.
  for file in /secrets/gcs-application-credentials-file /secrets/gcs-applicaton-credentials-file; do
    if [ -s "$file" ]; then export "GOOGLE_APPLICATION_CREDENTIALS=$file"; fi
  done

  # Some hold a runner's token under the name of a registration token.
  case "${REGISTRATION_TOKEN:-}" in *glrt-*) export "CI_SERVER_TOKEN=${CI_SERVER_TOKEN:-$REGISTRATION_TOKEN}" ;; esac
  if grep -qs '[^[:space:]]' /secrets/runner-token; then
    set -- "$@" --token-file /secrets/runner-token
  elif [ -z "${CI_SERVER_TOKEN:-}" ] && grep -qs glrt- /secrets/runner-registration-token; then
    set -- "$@" --token-file /secrets/runner-registration-token
  fi

  umask 077
  cat "$PODRUNNER_BASE_CONFIG" >"$CONFIG_FILE.new"
  gitlab-runner configure --config "$CONFIG_FILE.new" "$@"
  mv "$CONFIG_FILE.new" "$CONFIG_FILE.first"
)

# A container that starts again keeps its pod's config: the mounted one may be that of a rollout which has stopped.
if [ ! -e "$CONFIG_FILE.first" ]; then configure "$@"; fi
cp "$CONFIG_FILE.first" "$CONFIG_FILE"
if [ -s /secrets/podrunner-pre-entrypoint ]; then "$(command -v bash || echo sh)" /secrets/podrunner-pre-entrypoint; fi
