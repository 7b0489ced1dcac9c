# Three other implementations of cron, which Perch's times are compared with.

install_python cron cronsim==2.9 croniter==8.0.1 aws-croniter==2.1.1 tzdata==2026.6
export PERCH_TEST_CRON_PYTHON="$CI_CACHE/cron/bin/python"
