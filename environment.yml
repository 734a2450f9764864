# The compilers and libraries that `./run` installs into .env/.
# This build of SQLite does without ICU, which would add 35 MB to a bundle.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - patchelf=0.19.2
  - pkg-config=0.29.2
  - cuda-version=13.0
  - cuda-nvcc=13.0.88
  - cuda-cudart-static=13.0.96
  - cuda-cccl=13.0.85
  - libhwy=1.4.0
  - tbb-devel=2023.1.0
  - libboost-devel=1.91.0
  - tomlplusplus=3.3.0
  - spdlog=1.17.0
  - indicators=2.3
  - cfitsio=4.6.4
  - libsqlite=3.54.1=*_100
  - sqlitecpp=3.3.3
  - nlohmann_json=3.12.0
  - eigen=5.0.1
  - nanoflann=1.6.1
  - python=3.13.16
  - nanobind=2.12.0
  - numpy=2.5.4
  - pip=26.2.1
  - scikit-build-core=1.1.1
  - pytest=9.1.1
  - pandas=3.0.6
  - scikit-learn=1.9.1
  - catch2=3.16.0
  - rapidcheck=2023.4.13
