# The command, the library and the Python package, for rattler-build. See docs/installing.md.
context:
  version: 0.2.0
  cuda: ${{ env.get("HODR_CUDA", default="ON") }}

package:
  name: hodr
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  string: ${{ "cuda" if cuda == "ON" else "cpu" }}_py${{ python | version_to_buildstring }}_h${{ hash }}_0
  script:
    file: build.sh
    env:
      HODR_CUDA: ${{ cuda }}
      HODR_CUDA_ARCHS: ${{ env.get("HODR_CUDA_ARCHS", default="") }}
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
      CMAKE_BUILD_PARALLEL_LEVEL: ${{ env.get("CMAKE_BUILD_PARALLEL_LEVEL", default="") }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - ccache >=4.8
    - cmake >=3.25
    - ninja
    - pkg-config
    - if: cuda == "ON"
      then: cuda-nvcc 12.9.*
  host:
    - if: cuda == "ON"
      then: [cuda-version 12.9.*, cuda-cccl, cuda-cudart-static]
    - libhwy
    - tbb-devel
    - libboost-devel
    - tomlplusplus
    - spdlog
    - fmt
    - indicators
    - cfitsio
    - sqlitecpp
    - libsqlite
    - nlohmann_json
    - nanoflann 1.6.*
    - cminpack
    - cairo
    - freetype
    - libpng
    - expat
    - zlib
    - xorg-xorgproto
    - font-ttf-dejavu-sans-mono
    - plotly
    - highfive
    - hdf5
    - c-blosc2
    - lz4-c
    - pugixml
    - prometheus-cpp
    - python
    - pip # fetches the source of ERFA
    - nanobind >=2.12,<3
  run:
    - python
    - numpy >=1.24
  ignore_run_exports:
    # The CUDA runtime is linked in, so the package works beside any other, and without a GPU.
    by_name: [cuda-version, cuda-cudart]
  run_exports:
    - ${{ pin_subpackage("hodr", upper_bound="x.x") }}

tests:
  - script:
      - test "$(hodr --version)" = "hodr ${{ version }}"
      - test -f "$PREFIX/lib/cmake/hodr/hodrConfig.cmake"
      - ls "$PREFIX"/share/doc/hodr/licences/{plotly,font-ttf-dejavu-sans-mono,nlohmann_json}/*
      - bash packaging/finds-burst hodr python
    files:
      source: [packaging/finds-burst]

about:
  summary: A blind search for single radio pulses, on a GPU or the CPU
  license: BSD-3-Clause
  license_file: [LICENSE, licences/] # build.sh gathers those of what is compiled in
