# Installs what the integration tests and benchmarks need, starts the AWS
# emulator for as long as this shell lives, and exports where they are.
# Source it with bash, from the top of the repository.

source .ci/tools.sh
for part in .ci/parts/*.sh; do
	source "$part"
done
