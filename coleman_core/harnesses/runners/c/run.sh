. ../inputs/harness/common.sh
runner=$inputs/harness/c
marker='-DRETURN_MARKER="[returned]"'

{
    echo "$subject:$fixture:$libraries" | tr : '\n' | sed -n 's/^./-I&/p'
    grep -h '\.c$' "$job/subject-files" "$job/fixture-files" | grep -Fxv "$fixture/oracle.c"
    echo "$libraries" | tr : '\n' | while read -r root; do
        [ -z "$root" ] || find "$root" -name '*.c' | LC_ALL=C sort
    done
} | quote_lines >../build/arguments

# c2x names C23 in every GCC since 9. The subject gets the compiler's default standard, or the one in its flags.
compile cc -std=c2x "$marker" -o ../build/runner "$runner/runner.c"
compile cc "$marker" -DANSWER_FUNCTION=oracle -I"$runner" -o ../build/oracle \
    "$runner/child.c" "$fixture/oracle.c" "$@" -lm
compile cc "$marker" -DANSWER_FUNCTION=observe -I"$runner" -o ../build/observe \
    "$runner/child.c" @../build/arguments "$@" -lm
echo "$token" | ../build/runner "$job/inputs" "$job/only" "$test_timeout"
