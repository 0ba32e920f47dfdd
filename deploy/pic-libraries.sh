#!/usr/bin/env bash
# Builds the archive that lets libtensord.so hide its dependencies, and prints its path.
#
#   deploy/pic-libraries.sh [amd64|arm64]
#
# Debian's static gRPC can go into a shared library, but its static protobuf, abseil and RE2 are not
# position-independent. This compiles those three again from Debian's source packages.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

architecture=${1:-$(dpkg --print-architecture)}
compiler=$(triplet_of "$architecture")-g++
packages=(libprotobuf-dev libabsl-dev libre2-dev)
install_packages dpkg-dev "${packages[@]}" >&2
mapfile -t sources < <(dpkg-query -W -f='${source:Package}=${source:Version}\n' "${packages[@]}")
folder=$TENSORD_CACHE/pic-$(cksum <<<"${sources[*]}" | cut -d ' ' -f 1)
archive=$folder/libpic-$architecture.a
export objects=$folder/objects-$architecture

# With lists of its own, so that the system's apt needs no source lines.
fetch() {
  local apt=(-qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
    -o APT::Sandbox::User=root)
  rm -rf "$folder"
  mkdir -p "$folder/lists/partial" "$folder/source"
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Identifier: Packages' | grep -E " $(release_name)(-security|-updates)? (main|universe)$" |
    sort -u >"$folder/sources.list"
  apt-get "${apt[@]}" update || true
  (cd "$folder/source" && apt-get "${apt[@]}" source "${sources[@]}")
  touch "$folder/fetched"
}

# files_of SOURCE_FOLDER LIBRARY... lists the files that Debian's static libraries were made from.
files_of() {
  local source=$1 library member
  shift
  for library in "$@"; do
    ar t "$(g++ -print-file-name="lib$library.a")"
  done | sed 's/\(\.cc\)\?\.o$//' | sort -u | while read -r member; do
    find "$source" -name "$member.cc" -not -path '*/compiler/*' -not -path '*/testing/*'
  done
}

compile() {
  local abseil protobuf re2 libraries
  say "Compiling protobuf, abseil and RE2 for $architecture"
  cd "$folder/source"
  abseil=$(echo abseil-*/) protobuf=$(echo protobuf-*/src) re2=$(echo re2-*/)
  mapfile -t libraries < <(pkg-config --static --libs grpc++ re2 | grep -o 'absl_[a-z0-9_]*' | sort -u)
  rm -rf "$objects" && mkdir "$objects"
  # shellcheck disable=SC2016
  {
    files_of "$abseil/absl" "${libraries[@]}"
    files_of "$protobuf" protobuf-lite
    files_of "$re2" re2
  } | xargs -P "$(build_jobs)" -I{} sh -c '"$@" -c "$0" -o "$objects/$(echo "$0" | tr / _).o"' {} \
    "$compiler" -O2 -DNDEBUG -w -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
    -DHAVE_PTHREAD -I"$abseil" -I"$protobuf" -I"$re2"
}

# These libraries refer weakly to initializers that their thread-local variables do not have. Others in
# the process might have them, so they are hidden too.
pack() {
  cd "$folder/source"
  {
    echo '.data; .globl tensord_pic_libraries; tensord_pic_libraries: .byte 0'
    nm -u "$(g++ -print-file-name=libgrpc.a)" "$objects"/*.o 2>/dev/null | grep -o '_ZTH.*' | sort -u |
      sed 's/.*/.weak &; .hidden &; .quad &/'
  } >"$objects/hidden.s"
  "$compiler" -Wa,--noexecstack -c "$objects/hidden.s" -o "$objects/hidden.o"
  rm -f "$archive.new"
  "${compiler%g++}ar" rcs "$archive.new" "$objects"/*.o
  mv "$archive.new" "$archive"
}

[[ -f $folder/fetched ]] || fetch >&2
[[ -f $archive ]] || {
  compile
  pack
} >&2
echo "$archive"
