# Stands before prove and bats. Perl's harness saves each file's TAP under the file's own name,
# which is relative to where the harness runs.
PERL_TEST_HARNESS_DUMP_TAP=$probes/tap$(pwd -P) KEIYAKU_IN_HARNESS=$name "$real" "$@"
finish $? tap
