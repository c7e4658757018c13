# Has ctest name every test, even where the check asks for quiet.
chosen=
for word; do
  case $word in
    -N | --show-only* | --version | --help* | --build-and-test | -S | --script) exec "$real" "$@" ;;
    -R* | --tests-regex* | -I* | --tests-information* | -U | --union | --rerun-failed) chosen=yes ;;
  esac
done
for word; do
  shift
  case $word in
    -Q | --quiet) continue ;;
    --stop-on-failure) [ -z "$lenient" ] || continue ;;
  esac
  set -- "$@" "$word"
done
if [ -e "$probes/only-ctest" ] && [ -z "$chosen" ]; then
  set -- "$@" -R "$(cat "$probes/only-ctest")"
fi
KEIYAKU_IN_HARNESS=ctest "$real" "$@"
finish $? ctest
