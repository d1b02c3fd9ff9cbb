#!/usr/bin/env bash
# The commands behind docs/results.md:  benchmarks/accuracy.sh CONUS_FOLDER OUT_FOLDER [PART ...]
# A rerun resumes. CONUS_FOLDER holds elevation.nc, train/ and test/.
set -euo pipefail
conus=$1 out=$2
shift 2
test=(--truth "$conus"/test/*.nc --terrain "$conus/elevation.nc" --regions benchmark)
eight=("${test[@]}" --dates 2020-02-26 2018-07-02)
held_out=${HELD_OUT_MODEL:-$out/temperature.run/stage2.safetensors}  # left by `finefield train`

default() { finefield evaluate "${test[@]}" --out "$out/benchmark" --methods kalman-sda height-kriging drift-kriging kriging shepard nearest first-guess bilinear; }
noisy() { finefield evaluate "${test[@]}" --out "$out/noisy" --noise 0.5 --methods kalman-sda height-kriging drift-kriging; }
sda() { finefield evaluate "${test[@]}" --out "$out/sda" --densities 1 --methods sda kalman-sda kalman prior nearest; }
stability() { finefield evaluate "${eight[@]}" --out "$out/stability" --densities 1 10 --methods kalman-sda prior --guidance 1e-9 0.5 1 5 50; }
sample() { finefield evaluate --regions benchmark --out "$out/sample" --densities 0.1 1 10 --methods kalman-sda height-kriging drift-kriging kriging shepard nearest first-guess; }

# Half, twice and in places four times what `auto` picks at each density.
guidance() {
  for grid in "0.01 0.7 2.8" "0.1 0.7 2.8 5.6" "1 0.35 1.4" "5 0.22 0.86 1.7" "10 0.18 0.7"; do
    read -r density fixed <<<"$grid"
    finefield evaluate "${eight[@]}" --out "$out/guidance-$density" --methods sda --densities "$density" --guidance auto $fixed
  done
}

# The validation days, with the model that has not seen them: the source of the recipe's `guidance`.
validation() {
  finefield sweep --model "$held_out" --truth "$conus"/train/*.nc --terrain "$conus/elevation.nc" \
    --dates 2020-01-20 2012-08-01 2011-06-15 2026-06-11 --regions West=-110,36,-104.7,41.3 East=-86,34,-80.7,39.3 \
    --methods sda --densities 0.01 0.1 1 10 --guidance 0.25 0.5 1 2 --noise 0 --members 2 --out "$out/validation"
}

new_terrain() { finefield evaluate --model "$held_out" "${test[@]}" --out "$out/new-terrain" --densities 0.1 1 10 --methods kalman drift-kriging; }

parts=("$@")
[ $# -gt 0 ] || parts=(default noisy sda stability sample guidance validation new_terrain)
for part in "${parts[@]}"; do "$part"; done
