#!/bin/sh
# Scrapes ExecuteNetwork as evaluation scripts do: evaluate.sh PROGRAM MODEL
# A line for each backend: version, backend, accuracy, and the initialization, optimization, first and mean times.
set -eu
for backend in $("$1" --help | sed -n 's/.*: \[ \(.*\) \].*/\1/p' | tr -d ,); do
    "$1" -m "$2" -c "$backend" -N -I 4 -B "$backend" 2>/dev/null | awk -v backend="$backend" '
        /ArmNN/ { version = $3 }
        /Initialization time/ && !start { start = $4 }
        /Optimization time/ && !optimize { optimize = $4 }
        /Inference time/ { if (count++) total += $4; else first = $4 }
        /Byte level/ { accuracy = $NF == "0" ? "OK" : "differs" }
        END { print version, backend, accuracy, start, optimize, first, total / (count - 1) }'
done
