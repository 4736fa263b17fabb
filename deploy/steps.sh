# For the start scripts, which may be killed at any line and are then run again.
set -eu

# wait_for FILE: Docker restarts containers in any order, whatever they depend on.
wait_for() {
  [ -e "$1" ] || echo "Waiting for $1." >&2
  until [ -e "$1" ]; do sleep 0.5; done
}

# make_once FOLDER COMMAND...: only a folder that this left half made is ever deleted.
make_once() {
  folder=$1
  shift
  if [ -e "$folder.unfinished" ]; then
    rm -rf "$folder"
  elif [ -e "$folder" ]; then
    return 0
  fi
  touch "$folder.unfinished"
  "$@"
  rm "$folder.unfinished"
  sync "$(dirname "$folder")" # or a power cut could bring the mark back
}
