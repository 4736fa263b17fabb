. "$(dirname "$0")/steps.sh"

make_relay() {
  rm -f /key/analyst.key # of an earlier relay, so it opens nothing
  wattshed relay init /data/relay --host relay --analyst-key /key/analyst.key
}

make_once /data/relay make_relay
exec wattshed relay serve /data/relay
