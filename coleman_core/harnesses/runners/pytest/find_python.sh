# Sets $python to the interpreter that is named $1.
find_python() {
    python=$(command -v "$1") || return
    case $python in
    */shims/python3.*)
        # A shim starts slowly, and has no choice to make if only one version has this name.
        set -- "$1" "${python%/shims/*}"/versions/*/bin/"$1"
        [ $# = 2 ] && [ -x "$2" ] && python=$2 && return
        # A pyenv shim fails unless its version is selected, and would follow the checkout's .python-version.
        for candidate in "$python" "${python%/shims/*}"/versions/*/bin/"$1"; do
            python=$(cd / && "$candidate" -Sc 'import sys; print(sys.executable)' 2>/dev/null) && return
        done
        return 1
        ;;
    esac
}
