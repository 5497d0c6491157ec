#!/bin/sh
# Writes site/LANGUAGE.txt, and counts its own runs in the cache.
set -eu
mkdir -p site .cache
sed -n "s/^$1 //p" src/greetings.txt > "site/$1.txt"
echo run >> .cache/runs
echo "Built site/$1.txt; the cache has seen $(wc -l < .cache/runs) run(s)"
