#!/bin/sh
# Makes datasets/generated/ again: two versions of an imaginary database, of which the second serves stale reads.
set -eu
cd "$(dirname "$0")"
for version in 1.0 1.1; do
    for seed in 1 2 3; do
        for test in cas-register queue; do
            run="generated/$version/$test/2027010${seed}T000000.000Z"
            fault=""
            [ "$version $test" = "1.1 cas-register" ] && fault="--fault stale-read --fault-at 0.6"
            mkdir -p "$run"
            "${HISTSWEEP:-histsweep}" gen --model $test --ops 300 --pending 0.02 --seed "$seed${version#*.}" $fault |
                gzip -9n >"$run/history.edn.gz"
        done
    done
done
