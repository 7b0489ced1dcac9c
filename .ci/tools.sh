# Installers for the tools that checks and releases use. Each puts its tool in
# $CI_CACHE, once. Source this with bash, from the top of the repository.

export CI_CACHE="${CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/perch-ci}"
export SAM_CLI_TELEMETRY=0
mkdir -p "$CI_CACHE"

# install_python DIR PACKAGE... makes a virtual environment with those packages.
install_python() {
	local dir="$CI_CACHE/$1"
	shift
	[ "$(cat "$dir/installed" 2>/dev/null)" = "$*" ] && return
	python3 -m venv "$dir" &&
		"$dir/bin/pip" install --quiet --disable-pip-version-check "$@" &&
		echo "$*" >"$dir/installed"
}

# install_go NAME PACKAGE@VERSION builds a program, and prints its path.
install_go() {
	local dir="$CI_CACHE/go/$1@${2##*@}"
	[ -x "$dir/$1" ] || GOBIN="$dir" CGO_ENABLED=0 go install "$2" >&2 || return
	echo "$dir/$1"
}

# install_node prints the path of Node 22, which comes from conda-forge unless it is on the PATH.
install_node() {
	if node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
		command -v node
		return
	fi
	local dir="$CI_CACHE/node22"
	[ -x "$dir/bin/node" ] || micromamba create --yes --quiet --prefix "$dir" --channel conda-forge nodejs=22 >&2 ||
		{ echo "The tests need Node 22: install it, or micromamba." >&2; return 1; }
	echo "$dir/bin/node"
}

# install_npm DIR PACKAGE... installs those packages, and prints the path of their node_modules.
install_npm() {
	local dir="$CI_CACHE/$1"
	shift
	if [ "$(cat "$dir/installed" 2>/dev/null)" != "$*" ]; then
		npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts --prefix "$dir" "$@" >&2 || return
		echo "$*" >"$dir/installed"
	fi
	echo "$dir/node_modules"
}

# SAM has an environment of its own, as it pins versions that moto does not accept.
install_sam() {
	install_python sam aws-sam-cli==1.170.0 >&2 && echo "$CI_CACHE/sam/bin"
}

install_linter() {
	install_go golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
}

# Compiling goreleaser takes many minutes, so conda-forge's build comes first.
install_goreleaser() {
	local version=2.11.2
	local dir="$CI_CACHE/goreleaser-$version"
	if [ -x "$dir/bin/goreleaser" ] || micromamba create --yes --quiet --prefix "$dir" --channel conda-forge --no-deps "goreleaser=$version" >/dev/null 2>&1; then
		echo "$dir/bin/goreleaser"
	else
		install_go goreleaser "github.com/goreleaser/goreleaser/v2@v$version"
	fi
}
