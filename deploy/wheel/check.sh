#!/usr/bin/env bash
# Tries what a new user does, in a fresh Debian root that has only Python and git, without root and outside the checkout.
set -euo pipefail

if (($# == 0 || EUID != 0)); then
  cat >&2 <<'USAGE'
usage: sudo deploy/wheel/check.sh SOURCE...

Each SOURCE is a wheel, or `git` for the git URL of the checkout's last commit, which is compiled there.
It needs debootstrap, and the PyTorch that `./dev test` puts into .venv, for the Python of Debian 12.
USAGE
  exit 2
fi

checkout=$(readlink -f "$(dirname "$0")/../..")
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=ca-certificates,git,python3-venv bookworm "$root" >/dev/null
chroot "$root" useradd --create-home user
# What reaching the package indexes takes on this machine.
cp /etc/hosts /etc/resolv.conf "$root/etc"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"

mkdir "$root/given" "$root/torch"
git clone --quiet --bare --no-local "$checkout" "$root/given/recmeter.git"
cp "$checkout"/{README.md,examples/train_recommender.py,deploy/wheel/{first_steps,readme_example}.sh} "$root/given"
for name in trusted unknown; do
  openssl req -x509 -newkey rsa:2048 -noenc -subj "/CN=$name" -addext subjectAltName=IP:127.0.0.1 \
    -keyout "$root/given/$name.key" -out "$root/given/$name.pem" 2>/dev/null
done
cat "$root/given/trusted.pem" >>"$root/etc/ssl/certs/ca-certificates.crt"
torch=$("$checkout/.venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')

for source in "$@"; do
  requirement=git+file:///given/recmeter.git
  if [[ $source != git ]]; then
    cp "$source" "$root/given"
    requirement=/given/$(basename "$source")
  fi
  chroot "$root" chown -R user /given
  # The mounts end with their namespace.
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    mount --bind "$1" "$1" && mount --rbind /dev "$1/dev" && mount -t proc proc "$1/proc"
    mount --bind -o ro "$2" "$1/torch"
    exec chroot --userspec=user:user "$1" env -i HOME=/home/user PATH=/usr/bin bash /given/first_steps.sh "$3"
  ' sh "$root" "$torch" "$requirement"
  echo "$source: passed"
done
