#!/bin/sh
# nightly.sh SERVING_FOLDER IMAGES FOLDER: prints nothing unless a person is needed.
# cron has a short PATH, so set CIDATF to the command's full path if need be.
set -eu
cidatf=${CIDATF:-cidatf} model=$1 images=$2 today=$3/$(date +%F)

status=0
findings=$("$cidatf" drift --model="$model" --images="$images" --output_dir="$today" 2>&1) || status=$?
[ "$status" -ne 0 ] || exit 0
printf '%s\n' "$findings"
if [ "$status" -eq 4 ] && [ ! -e "$today/review.html" ]; then
    "$cidatf" review --model="$model" --images="$images" --output_dir="$today"
fi
exit "$status"
