# Has ctest name every test, even where the check asks for quiet, and write a report.
chosen=
own_report=
for word; do
  case $word in
    -N | --show-only* | --version | --help* | --build-and-test | -S | --script) exec "$real" "$@" ;;
    -R* | --tests-regex* | -I* | --tests-information* | -U | --union | --rerun-failed) chosen=yes ;;
    # CTest writes one report only, and a preset may ask for it. What follows `--` is the tests'.
    --output-junit* | --preset* | --) own_report=yes ;;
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
# The option came with CMake 3.21.
if [ -z "$own_report" ] && "$real" --help | grep -e --output-junit >/dev/null; then
  report=$(new_report ctest) && set -- "$@" --output-junit "$report"
fi
KEIYAKU_IN_HARNESS=ctest "$real" "$@"
finish $? ctest
