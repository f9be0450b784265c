#!/bin/bash
# pack-image.sh ROOT OUT.tar NAME:TAG[,NAME:TAG...] CONFIG_JSON
# Writes a folder as an image of one layer, which `docker load`, `podman load` and `ctr images import` take.
set -euo pipefail
root=$1 out=$2 names=${3//,/\",\"} config=$4
work=$(mktemp -d "$out.XXXXXX"); trap 'rm -rf "$work"' EXIT
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
tar -C "$root" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf "$work/layer.tar" .
cat >"$work/config.json" <<J
{"architecture":"$architecture","os":"linux","config":$config,
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}}
J
echo "[{\"Config\":\"config.json\",\"RepoTags\":[\"$names\"],\"Layers\":[\"layer.tar\"]}]" >"$work/manifest.json"
tar -C "$work" -cf "$out" manifest.json config.json layer.tar
