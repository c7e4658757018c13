# Has `cargo test` and `cargo nextest run` name every test, even where the check asks for quiet.
verb=
previous=
for word; do
  case $previous in --color | --config | -Z | -C) previous= && continue ;; esac
  previous=$word
  case $verb:$word in
    *:--no-run | *:--list | *:-h | *:--help) exec "$real" "$@" ;;
    :test | :t) verb=test ;;
    :nextest) verb=nextest ;;
    nextest:run | nextest:r) verb=run ;;
    :[!+-]*) break ;;
  esac
done
case $verb in
  test) runner=cargo ;;
  run) runner=nextest ;;
  *) exec "$real" "$@" ;;
esac

# A tool's settings rank below the project's, so a report that the project asks for is not displaced.
settings=
if [ $runner = nextest ] && report=$(new_report nextest); then
  settings=$report.toml
  quoted=$(printf '%s' "$report" | sed 's/["\\]/\\&/g')
  printf '[profile.default.junit]\npath = "%s"\n' "$quoted" >"$settings"
fi

# The words after `--` are for the test binaries. Our own options go just before them.
separated=
filtered=
drop_value=
for word; do
  shift
  if [ -n "$drop_value" ]; then
    drop_value=
    continue
  fi
  case $word in
    -q | --quiet | --format=terse | --status-level=*) continue ;;
    --status-level) drop_value=yes && continue ;;
    --format) [ "$1" != terse ] || { drop_value=yes && continue; } ;;
    --no-fail-fast | --nff | --fail-fast | --ff | --max-fail=*) [ -z "$lenient" ] || continue ;;
    --max-fail) [ -z "$lenient" ] || { drop_value=yes && continue; } ;;
    -E* | --filterset* | --filter-expr* | --partition*) filtered=yes ;;
    --)
      [ -z "$lenient" ] || [ -n "$separated" ] || set -- "$@" --no-fail-fast
      separated=yes
      ;;
  esac
  set -- "$@" "$word"
  case $word:$settings in
    run:?* | r:?*) set -- "$@" --tool-config-file "keiyaku:$settings" && settings= ;;
  esac
done
[ -z "$lenient" ] || [ -n "$separated" ] || set -- "$@" --no-fail-fast

if [ -e "$probes/only-$runner" ] && [ -z "$separated$filtered" ]; then
  if [ $runner = cargo ]; then
    set -- "$@" -- --exact
    while read -r test; do
      set -- "$@" "$test"
    done <"$probes/only-cargo"
  else
    set -- "$@" --no-tests=pass -E "$(cat "$probes/only-nextest")"
  fi
fi
CARGO_TERM_QUIET=false NEXTEST_STATUS_LEVEL=skip KEIYAKU_IN_RUNNER=cargo "$real" "$@"
finish $? $runner
