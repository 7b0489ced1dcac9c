# The library whose price table Perch pins, and compares its estimates with.

install_python prices genai-prices==0.4.2
export PERCH_TEST_PRICES_PYTHON="$CI_CACHE/prices/bin/python"
