# Checks the token with GitLab, and writes config.toml.
set -eu

# A pod that starts again keeps its config, which may hold a rotated token.
[ ! -e "$CONFIG_FILE" ] || exit 0

# take exports the content of a file in /secrets, if there is one, under a name.
take() {
  if [ -s "/secrets/$2" ]; then export "$1=$(cat "/secrets/$2")"; fi
}
take CI_SERVER_TOKEN runner-token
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

# Some Secrets hold a runner's token under the older key.
if [ -z "${CI_SERVER_TOKEN:-}" ] && grep -qs '^glrt-' /secrets/runner-registration-token; then
  take CI_SERVER_TOKEN runner-registration-token
fi
if [ -z "${CI_SERVER_TOKEN:-}" ]; then
  echo "No runner token: put the glrt-... token from the runner's page in GitLab in runnerToken, or under the key" \
    "runner-token in runners.secret. A registration token will not do: each pod would be another runner, unable to" \
    "take over the jobs of the last." >&2
  exit 2
fi

cat /secrets/podrunner-globals.toml >"$CONFIG_FILE.new"
gitlab-runner register --non-interactive --config "$CONFIG_FILE.new" --template-config /secrets/podrunner-template.toml
mv "$CONFIG_FILE.new" "$CONFIG_FILE"
