here=$(dirname "$0")
. "$here/steps.sh"

make_study() {
  [ -e /data/analyst/analyst.json ] || rm -rf /data/analyst # half made
  wattshed study new /studies/demo --plan "$here/plan.toml" --analyst "The demo" \
    --analyst-folder /data/analyst --relay /key/analyst.key
}

wait_for /key/analyst.key
make_once /studies/demo make_study
for folder in /invitations/*; do
  [ -e "$folder/invitation" ] ||
    wattshed study invite /studies/demo --label "${folder##*/}" --out "$folder/invitation"
done
exec wattshed study run /studies/demo --wait
