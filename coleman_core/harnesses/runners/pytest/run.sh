. ../inputs/harness/common.sh
. "$inputs/harness/pytest/find_python.sh"
find_python "$(cat "$job/python")" || exit
# UTF-8 mode would override the recipe's locale.
export PYTHONHASHSEED=0 PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# With -S, only pinned packages can be imported. A virtual environment needs `site`, and holds nothing else.
site_option=-S
if [ -f "$job/install" ]; then
    compile "$python" -S "$inputs/harness/pytest/coleman_install.py" "$job" "$subject" "$libraries" "$build_dependencies"
    python=$PWD/../build/venv/bin/python
    site_option=-s
fi
echo "$token" | "$python" $site_option "$inputs/harness/pytest/runner.py" \
    "$job" "$subject" "$fixture" "$libraries" "$coverage_tools" "$order" "$test_timeout" "$@"
