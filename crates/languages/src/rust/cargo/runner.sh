# Cargo runs each test program through this. It marks where that program's output starts and ends.
# The last two arguments ask libtest for JSON. Without them, this is one example that rustdoc is running.
program=$1
for last; do :; done
[ "$last" = --format=json ] || exec "$@"

printf '\n{ "type": "gate", "event": "start", "name": "%s" }\n' "${program##*/}"
if grep -q 'Write logs to the specified file' "$program"; then
    # A second account of the results, which nothing that a test prints can add to.
    account=$(mktemp)
    "$@" --logfile "$account"
    status=$?
    passed=$(grep -c '^ok ' "$account")
elif grep -q RUST_TEST_THREADS "$program"; then
    "$@"
    status=$?
    passed=null
else
    # A harness of the project's own, which knows none of libtest's options.
    printf '{ "type": "gate", "event": "custom" }\n'
    "$program"
    status=$?
    passed=null
fi
printf '\n{ "type": "gate", "event": "end", "status": %s, "passed": %s }\n' "$status" "$passed"
exit "$status"
