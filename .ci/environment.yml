# The checkers that `./run lint` installs into .env-lint/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - python=3.11
  - ruff=0.16.9
  - mypy=2.3.0
