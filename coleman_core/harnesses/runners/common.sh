# Sourced first by every run.sh, in the sandbox's empty temporary directory.
# The packet moves to descriptor 3, so that all output of compilers and tests goes to stderr.
exec 3>&1 1>&2
# Every record starts with the token. It is in no file, argument or variable that a test inherits.
read -r token
exec </dev/null

# $1 is the record's JSON members, without the braces.
emit_record() {
    printf '\n%s {%s}\n' "$token" "$1" >&3
}

# Runs a build command. If it fails, the role ends as compile_failed.
compile() {
    "$@" 3>&- && return
    emit_record '"event":"broken"'
    exit 1
}

# Quotes each line for a compiler's argument file.
quote_lines() {
    sed 's/[\\"]/\\&/g; s/.*/"&"/'
}

mkdir build
compile cp -R ../inputs/checkout work
cd work || exit
inputs=../../inputs
job=$inputs/job
# Sets $subject, $fixture, $order, $test_timeout, the colon-separated $dependencies, $framework, $libraries and
# $coverage_tools, and the recipe's flags as "$@".
. "$job/job.sh"
