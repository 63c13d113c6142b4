# The compiler and the libraries from conda-forge, whose gRPC, protobuf and Abseil
# are current. It stands in for the groups build, python and test of packages.txt.
name: tensorkeep
channels:
  - conda-forge
dependencies:
  - gxx=14.4.0
  - binutils=2.46.1
  - sysroot_linux-64=2.34
  - ccache=4.14
  - cmake=4.4.4
  - ninja=1.13.2
  - pkg-config=0.29.2
  - python=3.12.15

  - libabseil=20260526.0
  - libgrpc=1.83.1
  - libprotobuf=7.35.1

  - cli11=2.7.2
  - fmt=12.1.0
  - libboost-headers=1.91.0
  - libcurl=8.23.0
  - libpq=18.6
  - libsqlite=3.54.1
  - lz4-c=1.10.0
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - pugixml=1.15
  - spdlog=1.17.0
  - xxhash=0.8.3
  - zlib=1.3.2
  - zstd=1.5.7

  - gmock=1.17.0
  - gtest=1.17.0
  - rapidcheck=2023.4.13
