# Runs its arguments with a new home for Gradle, which has what $users_home has downloaded.
if [ -z "${GRADLE_USER_HOME-}" ]; then
    GRADLE_USER_HOME=$(mktemp -d) || exit
    export GRADLE_USER_HOME
    # The wrapper takes a lock beside each distribution.
    for file in "$users_home"/wrapper/dists/*/*/*; do
        link=$GRADLE_USER_HOME${file#"$users_home"}
        if [ -e "$file" ] && [ "${file##*.}" != lck ]; then
            mkdir -p "${link%/*}" && ln -s "$file" "$link"
        fi
    done
    if [ -d "$users_home/caches/modules-2" ]; then
        export GRADLE_RO_DEP_CACHE="$users_home/caches"
    fi
fi
exec "$@"
