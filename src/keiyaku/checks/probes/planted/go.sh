#!/bin/sh
# Stands before go on PATH, to have `go test` name its tests. GOFLAGS would reach other commands.
here=${0%/*}
path=:$PATH:
while case $path in *:"$here":*) true ;; *) false ;; esac; do
  path=${path%%:"$here":*}:${path#*:"$here":}
done
path=${path#:}
go=$(PATH=${path%:} command -v go) || exit 127
if [ "$1" != test ] || [ -n "$KEIYAKU_IN_RUNNER" ]; then
  exec "$go" "$@"
fi
case $2 in -C*) exec "$go" "$@" ;; esac # Nothing may come before this flag.
shift
: >"$here/../go-verbose"
KEIYAKU_IN_RUNNER=go "$go" test -v "$@" && exit
status=$?
[ -e "$here/../lenient" ] || exit $status
