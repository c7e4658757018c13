# Keeps the JSON report of `go test`, and prints about what the command itself would have printed.
# GOFLAGS cannot do this, as it would reach other commands.
if [ "$1" = -C ] && [ "$3" = test ]; then
  directory=$2
  shift 3
  set -- test -C "$directory" "$@"
fi
[ "$1" = test ] || exec "$real" "$@"
shift
directory=.
case $1 in # Nothing may come before this flag.
  -C) directory=$2 && shift 2 ;;
  -C=*) directory=${1#-C=} && shift ;;
esac
cd -P -- "$directory" >/dev/null || exit

show=failures
packages=
for word in $GOFLAGS "$@"; do
  case ${word#-} in
    json | -json | json=true) show=json ;;
    v | -v | v=true | test.v | bench | bench=* | fuzz | fuzz=* | list | list=*)
      [ $show = json ] || show=all ;;
    c | n | h | help | -help) exec "$real" test "$@" ;;
  esac
  case $word in -*) ;; .* | */*) packages=named ;; esac
done
if [ -n "$lenient" ]; then
  for word; do
    shift
    case $word in -failfast | --failfast | -failfast=true) ;; *) set -- "$@" "$word" ;; esac
  done
fi
# The last -run wins, so the check's own choice of tests stands.
[ ! -e "$probes/only-go" ] || set -- -count=1 -run "$(cat "$probes/only-go")" "$@"

print_report() {
  LC_ALL=C awk -v show="$1" -v packages="$packages" '
  function field(key) {
    if (!match($0, "\"" key "\":\"([^\"\\\\]|\\\\.)*\"")) return ""
    return substr($0, RSTART + length(key) + 4, RLENGTH - length(key) - 5)
  }
  function unescaped(text,    done, at, code) {
    while ((at = index(text, "\\")) > 0) {
      code = substr(text, at + 1, 1)
      if (code == "u") code = substr(text, at + 1, 5)
      done = done substr(text, 1, at - 1) (code in escapes ? escapes[code] : "\\" code)
      text = substr(text, at + 1 + length(code))
    }
    return done text
  }
  function release(test,    line) {
    for (line = 1; line <= count[test]; line++) printf "%s", unescaped(held[test, line])
    forget(test)
  }
  function forget(test,    line) {
    for (line = 1; line <= count[test]; line++) delete held[test, line]
    delete count[test]
  }
  BEGIN {
    split("n \n,t \t,r \r,\" \",\\ \\,u003c <,u003e >,u0026 &,u001b \033", pairs, ",")
    for (pair in pairs) {
      at = index(pairs[pair], " ")
      escapes[substr(pairs[pair], 1, at - 1)] = substr(pairs[pair], at + 1)
    }
  }
  show == "json" || !/^\{"/ { print; next }
  {
    action = field("Action")
    output = field("Output")
    package = field("Package") " "
    test = package field("Test")
    if (show == "all") {
      printf "%s", unescaped(output)
    } else if (test == package) {
      # A test that crashed its package never ends, and its output says why.
      if (output ~ /^FAIL/) for (open in count) if (index(open, package) == 1) release(open)
      if (output != "PASS\\n" || !packages) printf "%s", unescaped(output)
    } else if (action == "fail") {
      release(test)
    } else if (action == "pass" || action == "skip") {
      forget(test)
    } else if (output != "" && output !~ /^=== (RUN|PAUSE|CONT|NAME) /) {
      held[test, ++count[test]] = output
    }
    fflush()
  }
  END { for (open in count) release(open) }
'
}

# A package's status is one for its tests and its TestMain, and a test that panics keeps the later
# ones from running. Only a run without the failed tests shows that nothing else is wrong.
passes_without_failed_tests() {
  failed=$(sed -n 's/.*"Action":"fail","Package":"\([^"]*\)","Test":"\([^"/]*\).*/\1 \2/p' "$report")
  # A test that ends its process is never said to have failed.
  failed=$(printf '%s\n' "$failed" && unended_tests)
  skip=$(printf '%s\n' "$failed" | awk 'NF && !seen[$2]++ { printf "%s^%s$", bar, $2; bar = "|" }')
  [ -n "$skip" ] || return 0
  again=$(mktemp "$probes/go-again.XXXXXX") || return
  option=
  for word; do
    shift
    case $option:$word in
      :-skip | :--skip | :-coverprofile | :--coverprofile) option=$word && continue ;;
      :-skip=* | :--skip=*) skip="$skip|${word#*=}" && continue ;;
      *-skip:*) skip="$skip|$word" && option= && continue ;;
      # The check's later steps need the profile of the whole run.
      *-coverprofile:* | :-coverprofile=* | :--coverprofile=*) word=-cover && option= ;;
    esac
    set -- "$@" "$word"
  done
  KEIYAKU_IN_RUNNER=go "$real" test -json -skip "$skip" "$@" >"$again"
  for package in $(printf '%s\n' "$failed" | cut -d ' ' -f 1); do
    grep -qF "\"Action\":\"pass\",\"Package\":\"$package\",\"Elapsed\"" "$again" && continue
    grep -F "\"Package\":\"$package\"" "$again" | print_report failures >&2
    echo "keiyaku: $package fails even when its failing tests are skipped" >&2
    return 1
  done
}

unended_tests() {
  sed -n 's/.*"Action":"\([a-z]*\)","Package":"\([^"]*\)","Test":"\([^"/]*\)".*/\1 \2 \3/p' "$report" |
    awk '$1 == "run" && $3 !~ /^Benchmark/ { open[$2 " " $3] }
      $1 ~ /^(pass|fail|skip)$/ { delete open[$2 " " $3] }
      END { for (test in open) print test }'
}

mkdir -p "$probes/go"
report=$(mktemp "$probes/go/XXXXXX") || exit
{
  KEIYAKU_IN_RUNNER=go "$real" test -json "$@"
  echo $? >"$report.status"
} | tee "$report" | print_report $show
read -r status <"$report.status" || status=1
if [ "$status" != 0 ] && [ -e "$probes/only-failures" ]; then
  passes_without_failed_tests "$@" || exit "$status"
fi
finish "$status" go
