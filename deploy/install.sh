#!/bin/sh
# On the device, from a folder made by bundle.sh. With a PREFIX, it installs there and no service.
#     sudo sh install.sh [PREFIX]
set -eu
bundle=$(dirname "$0")
prefix=${1:-/opt/kaadar}

python3 -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-index --find-links "$bundle" --force-reinstall \
    "kaadar[learn,metrics,mqtt,web]" h5py
"$prefix/bin/kaadar" --version
[ $# -eq 0 ] || exit 0

id kaadar >/dev/null 2>&1 || useradd --system --shell /usr/sbin/nologin kaadar
install -d -o kaadar -g kaadar /var/lib/kaadar
install -d /etc/kaadar
[ -e /etc/kaadar/environment ] || install -m 600 /dev/null /etc/kaadar/environment
ln -sf "$prefix/bin/kaadar" /usr/local/bin/kaadar
install -m 644 "$bundle"/*.service /etc/systemd/system/
systemctl daemon-reload
echo "Put a model at /var/lib/kaadar/model.onnx, owned by kaadar, then run: systemctl enable --now kaadar"
