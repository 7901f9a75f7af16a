#!/bin/sh
# An agent that follows a script. For each turn it runs the first of ID.ROLE.TURN, ID.ROLE and ROLE that its folder has.
set -eu
scripts=$1 role=$GATE_ROLE id=$GATE_PIPELINE_ID
cat > "$scripts/$id.$role.prompt"
answer() { printf '%s' "$1" > "$GATE_ANSWER_FILE"; }
# A turn counts once it has come to its end, so one that was killed is played again.
turn=$(( $(cat "$scripts/$id.$role.turns" 2>/dev/null | wc -l) + 1 ))
count() { echo >> "$scripts/$id.$role.turns"; }
for script in "$id.$role.$turn" "$id.$role" "$role"; do
    [ -f "$scripts/$script" ] && break
done
. "$scripts/$script"
count
