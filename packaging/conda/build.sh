#!/usr/bin/env bash
set -euo pipefail

unset PIP_NO_INDEX PIP_NO_BUILD_ISOLATION # pip fetches the source of ERFA
architectures=${HODR_CUDA_ARCHS:-}
# shellcheck disable=SC2086 # conda's arguments are separated by blanks
cmake -S . -B build-conda -G Ninja $CMAKE_ARGS -DHODR_TESTS=OFF -DHODR_CUDA="$HODR_CUDA" \
    -DCMAKE_CUDA_ARCHITECTURES="${architectures//[ ,]/;}" -DPython_EXECUTABLE="$PYTHON" \
    -DHODR_CCACHE=ON
cmake --build build-conda --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$CPU_COUNT}"
cmake --install build-conda --prefix "$PREFIX" --strip
cmake --install build-conda --prefix "$SP_DIR" --strip --component python
CONDA_PREFIX=$PREFIX "$PYTHON" tools/pack-licences licences
cp -r licences "$PREFIX/share/doc/hodr/"
