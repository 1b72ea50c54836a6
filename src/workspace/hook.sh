#!/bin/sh
# Stands in for every git hook while an agent works. It links a new commit to its thread, and runs the repository's own hook.
unset GIT_CONFIG_PARAMETERS
name=${0##*/}

is_replayed() {
    for state in CHERRY_PICK_HEAD rebase-merge rebase-apply; do
        [ ! -e "$(git rev-parse --git-path "$state")" ] || return 0
    done
    return 1
}

# A commit that is only replayed may be somebody else's, and one without a message must still be refused.
if [ "$name" = prepare-commit-msg ] && ! is_replayed && git stripspace --strip-comments <"$1" | grep -q .; then
    git interpret-trailers --in-place --no-divider --if-exists addIfDifferent \
        --trailer "$(cat "${0%/*}/../trailer")" "$1"
fi

own=$(git rev-parse --git-path hooks)/$name
if [ -x "$own" ]; then
    exec "$own" "$@"
fi
# Git LFS can't install its own hook while this one stands in.
if [ "$name" = pre-push ] && [ -d "$(git rev-parse --git-common-dir)/lfs/objects" ] && command -v git-lfs >/dev/null; then
    exec git lfs pre-push "$@"
fi
