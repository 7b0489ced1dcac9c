# Chromium and axe-core, for the dashboard's stories.

if ! command -v chromium >/dev/null; then
	as_root=()
	[ "$(id -u)" = 0 ] || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-liberation >/dev/null
fi

axe_version=4.14.1
export PERCH_TEST_AXE="$CI_CACHE/axe-core-$axe_version/node_modules/axe-core/axe.min.js"
if [ ! -f "$PERCH_TEST_AXE" ]; then
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
		--prefix "$CI_CACHE/axe-core-$axe_version" "axe-core@$axe_version"
fi
