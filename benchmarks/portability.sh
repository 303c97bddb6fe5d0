#!/usr/bin/env bash
# Whether other processors and an old onnxruntime decide and learn as this machine does, and whether
# the offline bundle installs. For Debian on x86-64, with qemu-user.
#     benchmarks/portability.sh model.onnx FOLDER_OF_CHIPS hand.onnx HAND
# HAND is a folder from `kaadar simulate --gestures`, and hand.onnx was trained on it.
set -euo pipefail
model=$1 chips=$2 raw_model=$3 hand=$4
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/portability
python=$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
rm -rf "$work" && mkdir -p "$work"/apt/{lists,archives}/partial && touch "$work/apt/status"

# The arguments after the first are a command that runs kaadar.
run() {
    out=$work/$1 && shift
    "$@" predict "$model" "$chips" --json >"$out.chips"
    "$@" predict "$raw_model" "$hand/test/tap" --json >"$out.raw"
}
learn() {
    out=$work/$1 && shift
    "$@" enroll "$raw_model" "$hand/unseen" -o "$out.onnx" >/dev/null 2>&1
    "$@" predict "$out.onnx" "$hand/unseen" --json >"$out.enrolled"
}
compare() {
    python3 - "$work" "$@" <<'END'
import json, sys
work, name, *jobs = sys.argv[1:]
for job in jobs:
    files = (map(json.loads, open(f"{work}/{each}.{job}")) for each in ("native", name))
    pairs = [(a, b) for a, b in zip(*files, strict=True) if a["nearest"]]
    same = sum((a["label"], a["nearest"]) == (b["label"], b["nearest"]) for a, b in pairs)
    worst = max(abs(a["novelty"] / b["novelty"] - 1) for a, b in pairs)
    print(f"{name}, {job}: {same} of {len(pairs)} decisions the same, novelty within {worst:.2%}")
END
}

"$root/deploy/bundle.sh" "$work/x86-bundle" "$python" x86_64 >/dev/null
sh "$work/x86-bundle/install.sh" "$work/x86"
"$work/x86/bin/pip" install --quiet --no-index --find-links "$work/x86-bundle" --target "$work/plain" kaadar
echo "the plain install, with bytecode: $(du -sm --apparent-size "$work/plain" | cut -f1) MiB of files," \
    "and $(du -sm "$work/plain" | cut -f1) MiB on disk"
"$work/x86/bin/pip" install --quiet --no-index --find-links "$work/x86-bundle" --target "$work/learn" "kaadar[learn]"
echo "with the learn extra: $(du -sm --apparent-size "$work/learn" | cut -f1) MiB of files"
run native "$work/x86/bin/kaadar"
learn native "$work/x86/bin/kaadar"
for cpu in Haswell Nehalem; do # neither has VNNI
    run "$cpu" qemu-x86_64 -cpu "$cpu,check=off" "$work/x86/bin/python" -m kaadar
    compare "$cpu" chips raw
done

"$work/x86/bin/pip" install --quiet onnxruntime==1.16.3 "numpy<2"
run onnxruntime-1.16.3 "$work/x86/bin/kaadar"
compare onnxruntime-1.16.3 chips raw

# Debian's arm64 Python, unpacked beside the system and not into it.
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
    -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$work"/apt/archives/*.deb; do dpkg --extract "$package" "$work/arm"; done
# onnxruntime reads this at import, and crashes on the x86 one that qemu would pass through.
mkdir -p "$work/arm/proc"
for ((core = 0; core < $(nproc --all); core++)); do
    printf 'processor\t: %d\nFeatures\t: fp asimd crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done >"$work/arm/proc/cpuinfo"
arm=(qemu-aarch64 -cpu cortex-a72 -L "$work/arm" "$work/arm/usr/bin/python3")
"$root/deploy/bundle.sh" "$work/arm-bundle" "$("${arm[@]}" -V | grep -o '3\.[0-9]*')" >/dev/null
for wheel in "$work"/arm-bundle/*.whl; do python3 -m zipfile --extract "$wheel" "$work/arm-site"; done
export PYTHONPATH=$work/arm-site
run Cortex-A72 "${arm[@]}" -m kaadar
learn Cortex-A72 "${arm[@]}" -m kaadar
compare Cortex-A72 chips raw enrolled
