#!/bin/sh
# Installs a release of Perch on Linux or macOS, once its checksum is verified.
set -eu

usage() {
	cat <<'TEXT'
Usage: install.sh --from SOURCE [--version VERSION] [--dir FOLDER]

  --from     a folder or URL that holds a release's archives and checksums.txt,
             or a GitHub releases page (https://github.com/OWNER/REPO/releases)
  --version  the version to install (default: the latest there)
  --dir      where to put perch (default: ~/.local/bin)
TEXT
}

fail() {
	echo "install.sh: $*" >&2
	exit 1
}

from="" version="" dir="$HOME/.local/bin"
while [ $# -gt 0 ]; do
	case $1 in
	-h | --help) usage && exit ;;
	--from | --version | --dir) [ $# -gt 1 ] || fail "$1 needs a value" ;;
	*) fail "unknown option $1; see --help" ;;
	esac
	case $1 in
	--from) from=${2%/} ;;
	--version) version=${2#v} ;;
	--dir) dir=$2 ;;
	esac
	shift 2
done

case $from in
"") fail "say where the release is with --from; see --help" ;;
https://*/releases) if [ -n "$version" ]; then from="$from/download/v$version"; else from="$from/latest/download"; fi ;;
esac

case $(uname -s) in
Linux) os=linux ;;
Darwin) os=darwin ;;
*) fail "there is no archive for $(uname -s); on Windows, unpack the .zip" ;;
esac
case $(uname -m) in
x86_64 | amd64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
armv7* | armv8l) arch=armv7 ;;
*) fail "there is no archive for $(uname -m); build from source with make install" ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fetch() {
	case $from in
	http://* | https://*) curl --fail --silent --show-error --location --output "$work/$1" "$from/$1" ;;
	*) cp "$from/$1" "$work/$1" ;;
	esac || fail "could not get $from/$1"
}

fetch checksums.txt
expected="" archive=""
sort -V -k 2 "$work/checksums.txt" >"$work/oldest-first"
while read -r sum name; do
	case $name in
	*/*) ;;
	perch_${version:-*}_${os}_$arch.tar.gz) expected=$sum archive=$name ;;
	esac
done <"$work/oldest-first"
[ -n "$archive" ] || fail "$from has no archive ${version:+of version $version }for $os $arch"

fetch "$archive"
if command -v sha256sum >/dev/null; then
	found=$(sha256sum <"$work/$archive")
else
	found=$(shasum -a 256 <"$work/$archive")
fi
[ "${found%% *}" = "$expected" ] || fail "$archive does not match its checksum; nothing was installed"

tar -xzf "$work/$archive" -C "$work" perch
mkdir -p "$dir"
install -m 755 "$work/perch" "$dir/perch"
echo "Installed $archive as $dir/perch. Start it with: perch serve"
case ":$PATH:" in
*":$dir:"*) ;;
*) echo "Add $dir to your PATH first." ;;
esac
