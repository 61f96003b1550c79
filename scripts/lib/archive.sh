# shellcheck shell=bash
# Downloads and unpacks the distribution's packages, of any architecture, into the cache. apt runs
# with state of its own there, so this needs no root and installs nothing.
# shellcheck disable=SC2154  # cache comes from common.sh

# private_apt ARCH apt-get|apt-cache ARGUMENT...
private_apt() {
  local state=$cache/$1/apt
  "$2" -o APT::Architecture="$1" -o APT::Architectures="$1" -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State="$state" -o Dir::State::Lists="$state/lists" -o Dir::State::status=/dev/null \
    -o Dir::Cache="$state" -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=1 \
    -o Acquire::Languages=none -o Acquire::Retries=3 "${@:3}" </dev/null
}

# Runs a command while no other script changes the cache of architecture $1.
with_cache_lock() {
  mkdir -p "$cache/$1"
  (
    flock 7
    "${@:2}"
  ) 7>"$cache/$1/lock"
}

# Point releases leave the archive, so the lists are good for a day.
refresh_lists() {
  local state=$cache/$1/apt
  [[ -e $state/updated && $(find "$state/updated" -mtime 0) ]] && return
  mkdir -p "$state/lists/partial"
  # One unreachable source fails the update, though the others may be all that is needed.
  private_apt "$1" apt-get update -qq >&2 || say "some package lists for $1 could not be fetched"
  if [[ $(private_apt "$1" apt-cache pkgnames libc6) ]]; then touch "$state/updated"; fi
}

# newest_package ARCH REGEX
newest_package() {
  with_cache_lock "$1" refresh_lists "$1"
  private_apt "$1" apt-cache pkgnames | grep -Ex "$2" | sort -V | tail -n 1 ||
    die "the package archive has nothing like $2 for $1"
}

# download_packages ARCH FOLDER [--alone] PACKAGE...: with all they depend on, unless --alone.
download_packages() {
  local arch=$1 folder=$2
  shift 2
  say "downloading for $arch: ${*#--alone}"
  if [[ $1 == --alone ]]; then
    (cd "$folder" && private_apt "$arch" apt-get download -qq "${@:2}")
  else
    mkdir -p "$folder/partial"
    private_apt "$arch" apt-get install -qq --download-only --no-install-recommends \
      -o Dir::Cache::archives="$folder" "$@"
  fi >&2
}

unpack_into() {
  local arch=$1 tree=$2 debs=$2.debs deb link
  shift 2
  [[ -e $tree.list ]] && ! grep -qvxFf "$tree.list" <(printf '%s\n' "$@") && return
  refresh_lists "$arch"
  rm -rf "$debs"
  mkdir -p "$tree" "$debs"
  download_packages "$arch" "$debs" "$@"
  for deb in "$debs"/*.deb; do dpkg-deb -x "$deb" "$tree"; done
  rm -rf "$debs"
  # An absolute link would lead out of the tree, to this machine's files.
  while read -r link; do
    ln -sfn "$(realpath -ms --relative-to="${link%/*}" "$tree$(readlink "$link")")" "$link"
  done < <(find "$tree" -lname '/*')
  printf '%s\n' "$@" >>"$tree.list"
}

# unpacked ARCH NAME [--alone] PACKAGE...: prints the folder NAME of the cache, which then holds
# these packages' files.
unpacked() {
  with_cache_lock "$1" unpack_into "$1" "$cache/$1/$2" "${@:3}"
  echo "$cache/$1/$2"
}

# Prints the folder that a cross build for architecture $1 compiles and links against.
sysroot() {
  local libraries
  mapfile -t libraries < <(listed_packages build test | cut -d' ' -f1 |
    grep -e '-dev$' | grep -v '^libclang')
  unpacked "$1" sysroot libc6-dev libstdc++-12-dev "${libraries[@]}"
}
