. ../inputs/harness/common.sh
runner=$inputs/harness/junit
build=$(cd ../build && pwd)
# More threads for collecting and compiling cost a short run more than they give, and count against the PID limit.
compiler_options="-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData $(cat "$job/heap")"

if [ -d "$runner/classes" ]; then
    compile cp -R "$runner/classes" "$build/runner"
else
    mkdir "$build/runner"
    compile javac $(printf -- '-J%s ' $compiler_options) -nowarn -g -proc:none -encoding UTF-8 -cp "$build/runner" \
        -d "$build/runner" "$runner"/*.java "$runner"/compiler/*.java
fi
compile java $compiler_options -Xss8m -Djava.io.tmpdir="$TMPDIR" -cp "$build/runner" coleman.ProjectBuilder \
    "$build" "$job" "$runner" "$subject" "$fixture" "$libraries" "$coverage_tools" "$@"

job=$(cd "$job" && pwd)
checkout=$PWD
# Enters the tests' working directory, and sets "$@" to the command that starts a JVM.
. "$build/launch.sh"
# The runner creates this file if another JVM should continue after its own, and deletes it when all tests have run.
: >"$build/restart"
status=0
while [ -e "$build/restart" ]; do
    rm "$build/restart"
    echo "$token" | "$@" coleman.Runner "$build" "$job" "$order" "$test_timeout" "$status"
    status=$?
done
if [ -n "$coverage_tools" ]; then
    cd "$checkout" || exit
    echo "$token" | java -XX:+UseSerialGC -XX:-UsePerfData "$(cat "$job/heap")" \
        -cp "$build/reporter:$build/runner:${coverage_tools#*:}" coleman.CoverageReporter "$build" "$job" "$subject" ||
        # An invalid record, so that partial coverage is never taken for all of it.
        printf '\n%s:coverage {}\n' "$token" >&3
fi
exit "$status"
