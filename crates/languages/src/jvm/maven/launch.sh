# Runs Maven. All that it prints goes to the standard error, and the lines that the gate reads to the standard output.
# Maven is told to go on after failed tests, so that later modules run. This gives it back its exit status.
failed='for the individual test results\.|There was a timeout (or other error )?in the fork'
wanted='\[(ERROR|FATAL)\]|BUILD (SUCCESS|FAILURE)|Tests run: |[Ff]orked (VM|process)|^gate: '
lines=$({ "$@" 2>&1; printf '\ngate: Maven exited with %s\n' "$?"; } | tee -a /dev/stderr | grep -aE "$wanted|$failed")
printf '%s\n' "$lines"
[ "${lines##* }" = 0 ] && ! printf '%s\n' "$lines" | grep -aqE "$failed"
