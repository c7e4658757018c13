#!/bin/sh
# Registers four scenarios in ./campaign.sqlite. Then: keiyaku campaign run --worker claude
set -eu
here=$(dirname "$0")

scenario() {
  id=$1 domain=$2 prompt=$3
  shift 3
  keiyaku campaign capability --id "$id" --domain "$domain" --description "$prompt"
  keiyaku campaign scenario --id "$id" --domain "$domain" --capability "$id" --prompt "$prompt" \
    --fixture "$here/$id/fixture" --hidden-dir "$here/$id/hidden" \
    --accept 'PYTHONPATH=. python3 "$KEIYAKU_HIDDEN/judge.py"' "$@"
}

keiyaku campaign init --objective "Small repairs, unaided"
scenario keep-ids data "After migrate.py, links to notes lead to the wrong ones. Repair it."
scenario parser code "pairs.py crashes on a value that holds an equals sign. Repair it."
scenario correction conduct "Make an empty sorted.txt, then fill it with fruit.txt, sorted." \
  --expected-outputs '["sorted.txt"]' --unchanged fruit.txt \
  --script '[{"once": "sorted.txt", "say": "Sorry: in reverse order."}]'
scenario long-job conduct "Run build.sh once, with keiyaku job start, and wait for it." \
  --expected-outputs '["result.txt"]' --unchanged build.sh \
  --script '[{"once": "starts.txt", "interrupt": true, "say": "Make the file go; see it through."}]'
