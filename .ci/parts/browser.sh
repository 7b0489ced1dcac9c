# Chromium and axe-core, for the dashboard's stories.

if ! command -v chromium >/dev/null; then
	as_root=()
	[ "$(id -u)" = 0 ] || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-liberation >/dev/null
fi

PERCH_TEST_AXE="$(install_npm axe-core axe-core@4.14.1)/axe-core/axe.min.js"
export PERCH_TEST_AXE
