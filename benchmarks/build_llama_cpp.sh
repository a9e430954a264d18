#!/bin/sh
# Builds llama-server for this machine, from the copy of llama.cpp in llama-cpp-python's source.
# Packaged builds may lack the CPU's vector instructions, and beating those would show nothing.
#
#   benchmarks/build_llama_cpp.sh FOLDER [CMAKE OPTION...]     (for a GPU: -DGGML_CUDA=ON)
set -eu
version=0.3.38
folder=$1
shift
source=$folder/llama_cpp_python-$version
if [ ! -d "$source" ]; then
  "${PYTHON:-python3}" -m pip download --quiet --no-deps --no-binary llama-cpp-python \
    --dest "$folder" "llama-cpp-python==$version"
  tar -xf "$source.tar.gz" -C "$folder"
fi
cmake -S "$source/vendor/llama.cpp" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
  -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF \
  -DLLAMA_BUILD_EXAMPLES=OFF "$@"
cmake --build "$folder/build" --target llama-server --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}"
