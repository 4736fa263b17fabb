# home-site.sh TIMEZONE: a real home. Joining and approving are left to its owner.
. "$(dirname "$0")/steps.sh"

make_once /data/site wattshed site init /data/site --timezone "$1"
exec wattshed site serve /data/site --watch /meter-files
