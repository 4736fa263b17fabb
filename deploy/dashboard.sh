# dashboard.sh FILE: shows the folder that FILE is in, once another service has written it.
. "$(dirname "$0")/steps.sh"

wait_for "$1"
# A published port arrives on the container's own address, not on its loopback.
exec wattshed dashboard "$(dirname "$1")" --host 0.0.0.0 --port 8501
