# A script that writes the C++ file TABLE, which holds the text files ASSETS.
# See tensorkeep/server/pages/assets.h.

cmake_minimum_required(VERSION 3.25)

set(rows "")
foreach(asset IN LISTS ASSETS)
  cmake_path(GET asset FILENAME name)
  file(READ "${asset}" text)
  string(APPEND rows "{\"${name}\", R\"asset(${text})asset\"},\n")
endforeach()
file(WRITE "${TABLE}" "#include \"tensorkeep/server/pages/assets.h\"
namespace tensorkeep::pages {
constexpr Asset kAssets[] = {\n${rows}};
std::span<const Asset> Assets() { return kAssets; }
}\n")
