#!/bin/sh
# On a workstation: gather all that a device with no network needs into one folder.
#     deploy/bundle.sh FOLDER [PYTHON_VERSION [ARCHITECTURE]]
set -eu
folder=${1:?usage: bundle.sh FOLDER [PYTHON_VERSION [ARCHITECTURE]]}
python=${2:-3.11}
architecture=${3:-aarch64}
deploy=$(dirname "$0")

python3 -m pip wheel --quiet --no-deps --wheel-dir "$folder" "$deploy/.."
# Of the files extra, a device needs only h5py, for Acconeer's recordings.
python3 -m pip download --quiet --dest "$folder" --only-binary :all: --python-version "$python" \
    --platform "manylinux_2_28_$architecture" --platform "manylinux_2_27_$architecture" \
    --platform "manylinux_2_26_$architecture" --platform "manylinux2014_$architecture" \
    "$(ls "$folder"/kaadar-*.whl)[learn,metrics,mqtt,web]" h5py
cp "$deploy/install.sh" "$deploy"/systemd/*.service "$folder"
echo "Copy $folder to the device, and there run: sudo sh install.sh"
