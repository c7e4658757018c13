#!/bin/sh
# The start of each script that stands before a test runner on PATH. The runner's own part follows.
here=${0%/*}
name=${0##*/}
probes=$here/..
path=:$PATH:
while case $path in *:"$here":*) true ;; *) false ;; esac; do
  path=${path%%:"$here":*}:${path#*:"$here":}
done
path=${path#:}
real=$(PATH=${path%:} command -v "$name") || exit 127

# What a test starts is that test's own business.
if [ -n "$KEIYAKU_IN_RUNNER$KEIYAKU_IN_HARNESS" ]; then
  unset PERL_TEST_HARNESS_DUMP_TAP
  exec "$real" "$@"
fi

lenient=
[ ! -e "$probes/lenient" ] || lenient=yes

# Prints a new path for a report of the runner that it is given.
new_report() {
  mkdir -p "$probes/$1" && place=$(mktemp -d "$probes/$1/XXXXXX") && echo "$place/report.xml"
}

# Takes the runner's status and its name. A lenient run goes on to the check's next command, and
# leaves a mark so that a failure which no test accounts for is not lost.
finish() {
  if [ "$1" != 0 ] && [ -n "$lenient" ]; then
    : >"$probes/failed-$2.$$"
    exit 0
  fi
  exit "$1"
}

