#!/usr/bin/env bash
# Runs execnet on 64-bit Arm Linux under QEMU, or on Windows under Wine. It needs x86-64 Debian, root and micromamba.
#
#     bash scripts/check_platforms.sh arm|windows [PYTEST-ARGUMENTS...]
#
# The first run sets the platform up in .cache/. Emulation shows behaviour, not speed.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
platform=${1:?Name the platform: arm or windows.}
shift
folder=$checkout/.cache/$platform
export DEBIAN_FRONTEND=noninteractive PIP_CONSTRAINT=$checkout/.ci/constraints.txt
unset CI PYTHONDONTWRITEBYTECODE # a test skips if it needs what the emulated system lacks
mkdir -p "$folder"
cd "$folder"

install_packages() { # the target folder, and then pip's options for the platform
    python3 -m pip install -q --target "$@" --python-version 3.11 --only-binary :all: \
        -r "$checkout/requirements-without-runtime.txt" onnxruntime colorama hypothesis jsonschema junitparser pytest pyyaml \
        tabulate jinja2 matplotlib tokenizers
}

copy_checkout() {
    rm -rf checkout && mkdir checkout
    (cd "$checkout" && git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$folder/checkout")
}

# Packages are unpacked into a folder, so the host's architectures and binfmt settings stay as they are.
set_up_arm() {
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    apt-get download -qq qemu-user-static
    dpkg-deb --fsys-tarfile qemu*.deb | tar x ./usr/bin/qemu-aarch64-static
    mkdir -p apt/lists/partial apt/cache/archives/partial root/proc && touch apt/status
    local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::lists=$folder/apt/lists"
        -o "Dir::State::status=$folder/apt/status" -o "Dir::Cache=$folder/apt/cache")
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install -yd --no-install-recommends python3.11 libstdc++6
    for package in apt/cache/archives/*.deb; do dpkg-deb -x "$package" root; done
    install_packages root/usr/lib/python3/dist-packages --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
    python3 -m compileall -q -j0 root/usr/lib/python3.11 > /dev/null || true
    # onnxruntime crashes on import unless this file and QEMU's CPU both describe an Arm core.
    for cpu in $(seq 0 $(($(nproc) - 1))); do
        printf 'processor\t: %s\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$cpu"
        printf 'CPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n\n'
    done > root/proc/cpuinfo
    # With -0, Python takes this script for its own executable, so child processes are emulated too.
    cat > root/usr/bin/python <<WRAPPER
#!/bin/sh
exec "$folder/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$folder/root" -0 "\$0" "$folder/root/usr/bin/python3.11" "\$@"
WRAPPER
    chmod +x root/usr/bin/python
}

install_arm() {
    local package=root/usr/lib/python3/dist-packages/execnet_bench
    rm -rf "$package" && cp -r checkout/execnet "$package" && cp -r checkout/models "$package/"
    for part in runtimes/onnx schedule; do
        aarch64-linux-gnu-gcc -O2 -std=c11 -pthread -shared -fPIC "$package/$part/native.c" -o "$package/$part/_native.abi3.so"
    done
    python3 -m compileall -q "$package"
}

python_on_arm() { "$folder/root/usr/bin/python" "$@"; }

export WINEPREFIX=$folder/prefix WINEARCH=win64 WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b'
export WINEPATH="Z:$folder/git/bin"

# From Debian's source, so that no registry needs to have a Windows build of it.
build_git_for_windows() (
    mkdir -p git/{bin,lists/partial,parts,source} && cd git
    apt-get indextargets --format 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(REPO_URI) $(RELEASE) main' \
        'Origin: Debian' | sort -u > sources.list
    options=(-qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o "Dir::Etc::sourceparts=$PWD/parts"
        -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD")
    apt-get "${options[@]}" update
    apt-get "${options[@]}" source --download-only git
    tar xf git_*.orig.tar.* -C source --strip-components 1
    for header in NTSecAPI.h Psapi.h tlHelp32.h; do echo "#include <${header,,}>" > "source/compat/$header"; done # letter case
    make -s -C source -j "$(nproc)" git.exe uname_S=MINGW MSYSTEM=MINGW64 CFLAGS='-O0 -w' LDFLAGS=-static \
        CC=x86_64-w64-mingw32-gcc AR=x86_64-w64-mingw32-ar RC='x86_64-w64-mingw32-windres -O coff' \
        NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_ICONV=1 NO_OPENSSL=1 USE_LIBPCRE= USE_GETTEXT_SCHEME= EXTLIBS='-lws2_32 -lntdll -lz -lssp'
    cp source/git.exe bin/
)

set_up_windows() {
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev make
    [ -e git/bin/git.exe ] || build_git_for_windows
    rm -rf python
    CONDA_OVERRIDE_WIN=10 micromamba create -y -q -p "$folder/python" --platform win-64 -c conda-forge python=3.11
    # micromamba lays out pure Python packages as the host would.
    mv python/lib/python3.11/site-packages/* python/Lib/site-packages/ && rm -r python/lib
    install_packages python/Lib/site-packages --platform win_amd64
    wine wineboot -i > /dev/null 2>&1
    wine winecfg -v win10
    wine python/python.exe -m venv --system-site-packages --without-pip venv 2>&1 | cat
    wineserver -k || true
}

install_windows() {
    wine cmd /c exit > /dev/null 2>&1 # Wine's services start now, and so do not hold a pipe open later
    python_on_windows -m pip install -q --no-index --no-deps --no-build-isolation --force-reinstall ./checkout
}

# Python cannot use a Unix file or terminal as its standard streams under Wine.
python_on_windows() { true | wine "$folder/venv/Scripts/python.exe" "$@" 2>&1 | cat; }

[ -e ready ] || { "set_up_$platform"; touch ready; }
copy_checkout
"install_$platform"
cd checkout/tests
if [ $# -eq 0 ]; then
    # These would build with the host's compiler, need scikit-learn, or pass on an ignored signal, which QEMU does not.
    set -- -k 'not sanitizers and not its_own_table and not a_signal_reaches' \
        cli/test_commands.py cli/test_portability.py process/test_children.py \
        runtimes/test_platforms.py runtimes/test_native_engine.py running/test_run.py schedule/test_threadpool.py \
        tensors/test_formats.py tensors/test_tables_and_sound.py armnn/test_transcripts.py recording/test_recorder.py \
        comparing/test_many.py bisecting/test_search.py
    # Its jsonschema needs a system library that Wine 8 lacks.
    [ "$platform" = windows ] || set -- "$@" results
fi
"python_on_$platform" -m pytest -q -p no:cacheprovider -o addopts=--import-mode=importlib -ra "$@"
