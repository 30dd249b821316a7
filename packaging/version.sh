#!/bin/sh
# Prints the checkout's version: its tag, such as v1.2.3, or v1.2.3-4-gabcdef0 four
# commits later. Before the first tag it is what `go install` calls the commit.
# Uncommitted changes add +dirty.
set -eu
git describe --tags --match 'v[0-9]*' --dirty=+dirty 2>/dev/null && exit
commit=$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd-%h)
echo "v0.0.0-$commit$(git diff --quiet HEAD || echo +dirty)"
