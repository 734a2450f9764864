# shellcheck shell=bash
# The real readers of hodr's exports, in an environment of their own: `your`, and Comet for its copy of the
# VOEvent 2.0 schema. The tests that need them look in HODR_TEST_READERS.
export HODR_TEST_READERS=$PWD/.env-readers
if ! "$HODR_TEST_READERS/bin/python" -c "import your.candidate" 2>/dev/null; then
    ./run exec python -m venv --clear "$HODR_TEST_READERS"
    "$HODR_TEST_READERS/bin/python" -m pip install --quiet --no-compile --no-deps comet==3.1.0
    "$HODR_TEST_READERS/bin/python" -m pip install --quiet --no-compile --no-warn-conflicts \
        your==0.6.7 numpy==2.5.5 scikit-image==0.26.0
fi
