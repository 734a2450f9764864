# The compilers and libraries that `./run` installs into .env/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - patchelf
  - pkg-config
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-cudart-static
  - cuda-cccl
  - libhwy
  - tbb-devel
  - libboost-devel
  - tomlplusplus
  - spdlog
  - indicators
  - cfitsio
  - sqlitecpp
  - nlohmann_json
  - eigen
  - nanoflann
  - catch2
  - rapidcheck
