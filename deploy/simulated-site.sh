# simulated-site.sh SEED: a simulated home, whose owner approves whatever the demo asks.
. "$(dirname "$0")/steps.sh"

make_site() {
  rm -rf /tmp/meter
  wattshed data mock /tmp/meter --homes 1 --days 7 --seed "$1"
  wattshed site init /data/site --timezone UTC
  wattshed site add /data/site /tmp/meter/home_1.csv
}

make_once /data/site make_site "$1"
# Only once, so that a restart does not bring back a rule that the owner has ended.
if [ ! -e /data/enrolled ]; then
  wait_for /invitation/invitation
  wattshed site join /data/site /invitation/invitation
  wattshed site rule add /data/site "The demo" --accept-no-privacy
  touch /data/enrolled
fi
exec wattshed site serve /data/site
