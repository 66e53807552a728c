#!/bin/sh
# Copies the working tree, without what git ignores, to FOLDER/ctensor. FOLDER is emptied first.
# R CMD build would copy all of build/ before leaving it out, and objects are built in place.
set -e
rm -rf "$1"
mkdir -p "$1/ctensor"
git ls-files -co --exclude-standard | tar -cf - -T - --ignore-failed-read | tar -xf - -C "$1/ctensor"
