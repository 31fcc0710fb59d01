# shellcheck shell=bash
# What the scripts share: installing packages and building. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/build/venv

# Each entry is a Debian package, then how to tell on any Linux that it is there.
build_packages=(
    "gcc command -v ${CC:-cc}"
    "libc6-dev has_header stdio.h"
    "cmake command -v cmake"
    "ninja-build command -v ninja"
    "pkgconf command -v pkg-config"
    "protobuf-c-compiler command -v protoc-c"
    "ca-certificates has_certificates"
    "libcsv-dev has_header csv.h"
    "libcurl4-openssl-dev pkg-config libcurl"
    "libhiredis-dev pkg-config hiredis"
    "libjansson-dev pkg-config jansson"
    "libmicrohttpd-dev pkg-config libmicrohttpd"
    "libpcre2-dev pkg-config libpcre2-8"
    "libprotobuf-c-dev pkg-config libprotobuf-c"
    "libsqlite3-dev pkg-config sqlite3"
    "libssl-dev pkg-config libcrypto"
    "libutf8proc-dev pkg-config libutf8proc"
    "libuv1-dev pkg-config libuv"
    "libwslay-dev has_header wslay/wslay.h"
    "libxxhash-dev pkg-config libxxhash"
    "libyaml-dev pkg-config yaml-0.1"
    "zlib1g-dev pkg-config zlib"
)
# A build without these works, and says what it lacks when that is asked for.
optional_packages=(
    "clang command -v clang"
    "libbpf-dev pkg-config libbpf"
    "libopenmpi-dev pkg-config ompi-c"
    "liburing-dev pkg-config liburing"
)
test_packages=(
    "clang-format command -v clang-format"
    "clang-tidy command -v clang-tidy"
    "shellcheck command -v shellcheck"
    "python3-venv has_venv"
    "bubblewrap command -v bwrap"
    "gnugo env PATH=/usr/games:/usr/local/games:/usr/local/bin:/usr/bin gnugo --version"
    "redis-server command -v redis-server"
    "openmpi-bin command -v mpirun"
    "iproute2 command -v ip"
    "chromium command -v chromium"
    "chromium-driver command -v chromedriver"
    "time test -x /usr/bin/time"
    "xz-utils command -v xz"
    "libcmocka-dev pkg-config cmocka"
    "libopenblas-dev pkg-config openblas"
)
peer_packages=(
    "leela-zero env PATH=/usr/games:/usr/local/bin:/usr/bin leelaz --help"
    "git command -v git"
    "dpkg-dev command -v dpkg-shlibdeps"
    "file command -v file"
    "groff-base command -v groff"
    "zsh command -v zsh"
    "fish command -v fish"
)
# shellcheck disable=SC2034 # for check-kernels
emulation_packages=(
    "libsimde-dev has_header simde/simde-common.h"
    "gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc"
    "libc6-dev-arm64-cross aarch64-linux-gnu-gcc -E -include gnu/stubs-lp64.h -x c /dev/null"
    "qemu-user command -v qemu-aarch64"
)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$(basename "$0")" "$*" >&2
    exit 1
}

# Prints the comment that opens the running script, and ends it with the given status.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 ? 2 : 1))
    exit "$1"
}

# For a script that takes no arguments.
no_arguments() {
    case ${1-} in
    "") ;;
    -h | --help) usage 0 ;;
    *) usage 2 ;;
    esac
}

has_header() {
    ${CC:-cc} -E -include "$1" -x c /dev/null
}

has_venv() {
    python3 -c 'import ensurepip, venv'
}

has_certificates() {
    [[ -s /etc/ssl/certs/ca-certificates.crt ]] || ! command -v apt-get
}

missing_packages() {
    local entry words
    for entry; do
        read -ra words <<<"$entry"
        "${words[@]:1}" &>/dev/null || printf '%s ' "${words[0]}"
    done
}

install_packages() {
    local missing as_root=()
    read -ra missing <<<"$(missing_packages "$@")"
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null ||
        die "install your system's packages for these, named as in Debian: ${missing[*]}"
    local advice="as root, run: apt-get update && apt-get install ${missing[*]}"
    if (($(id -u) != 0)); then
        command -v sudo >/dev/null || die "packages are missing, and so is sudo; $advice"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120)
    # One dead package source fails the update, though the others may have all that is needed.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
        die "cannot install the packages; $advice"
    read -ra missing <<<"$(missing_packages "$@")"
    ((${#missing[@]} == 0)) ||
        die "installed, but not found: ${missing[*]}; check PATH, CC and PKG_CONFIG_PATH"
}

# make_environment FOLDER REQUIREMENTS COMMAND...: runs the command unless the folder was already
# made, in this place, from these requirements.
make_environment() {
    local folder=$1 wanted
    wanted=$folder$'\n'$(<"$2")
    [[ -x $folder/bin/python && -f $folder/made-from && $(<"$folder/made-from") == "$wanted" ]] &&
        return
    say "making $folder"
    rm -rf "$folder"
    "${@:3}" "$1" "$2" >&2 || die "cannot install the packages of $2"
    printf '%s\n' "$wanted" >"$folder/made-from"
}

with_pip() {
    python3 -m venv "$1" && "$1/bin/pip" install -q --disable-pip-version-check -r "$2"
}

install_build_tools() {
    install_packages "${build_packages[@]}"
    (install_packages "${optional_packages[@]}") || say "going on without those, which are optional"
}

install_test_tools() {
    install_packages "${build_packages[@]}" "${optional_packages[@]}" "${test_packages[@]}"
    # scripts/test sets `peers` for tests/peers.
    [[ ${peers-} != true ]] ||
        install_packages "${peer_packages[@]}"
    make_environment "$venv" "$root/tests/requirements.txt" with_pip
}

# build_in NAME [CMAKE_OPTION...]: builds everything in build/NAME.
build_in() {
    local folder=$root/build/$1
    # CMake refuses a build folder that was copied or moved with its checkout.
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$folder/CMakeCache.txt" || rm -rf "$folder"
    cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING "${@:2}" >/dev/null
    cmake --build "$folder" >&2
}

build_tests() {
    local bench=OFF
    [[ -f $root/bench/CMakeLists.txt ]] && bench=ON
    build_in test -DHEADRACE_TESTS=ON -DHEADRACE_WERROR=ON -DHEADRACE_BENCH=$bench
}

failed_steps=()

# step NAME COMMAND...: a failure is kept for finish_steps, so that one run shows all of them.
step() {
    local started=$SECONDS result=passed
    say "$1"
    "${@:2}" || {
        result=FAILED
        failed_steps+=("$1")
    }
    say "$1: $result in $((SECONDS - started)) s"
}

finish_steps() {
    ((${#failed_steps[@]} == 0)) || die "failed:$(printf ' [%s]' "${failed_steps[@]}")"
}
