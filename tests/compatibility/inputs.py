"""The inputs of the stored fixtures. All are synthetic."""

SETTINGS = '# A comment of the user\'s.\ncache = "sources"\nsandbox = "process"\n\n[images]\njunit = "example:1"\n'

_SUBJECT_SOURCE = """#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int answer(const char *input) {
    if (!strcmp(input, "abort")) abort();
    if (!strcmp(input, "slow")) sleep(1);
    if (!strcmp(input, "hang")) pause();
    if (!strcmp(input, "end")) kill(getppid(), SIGKILL);
    return strstr(input, "%s") ? 41 : 42;
}
"""


def _build_recipe(cell, inputs, buggy="buggy", extra_lines=""):
    sources = f'buggy.path = "code/{buggy}"\nfixed.path = "code/fixed"\nfixture.path = "code/fixture"\n'
    rows = "".join(f'{name} = ["{name}"]\n' for name in inputs.split())
    header = f'schema_version = 1\nid = "{cell}"\nproject = "answers"\nfault = "{cell}"\nharness = "c"\n'
    return f"{header}{sources}{extra_lines}[inputs]\n{rows}"


RECIPES = {
    "code/buggy/answer.c": _SUBJECT_SOURCE % "old",
    "code/fixed/answer.c": _SUBJECT_SOURCE % "new",
    "code/unfinished/answer.c": "int answer(\n",
    "code/fixture/observe.c": '#include "coleman.h"\nint answer(const char *);\n'
    'void observe(char **input, FILE *out) { fprintf(out, "%d", answer(input[0])); }\n',
    "code/fixture/oracle.c": '#include "coleman.h"\nvoid oracle(char **input, FILE *out) { fputs("42", out); }\n',
    "classes.toml": _build_recipe(
        "classes", "abort fine new old old-new", extra_lines='tests = ["gone"]\nrun_triggers_alone = true\n'
    ),
    "hangs.toml": _build_recipe("hangs", "fine hang later", "unfinished", "guards.seconds = 8\n"),
    "ends.toml": _build_recipe("ends", "end later"),
    "slow.toml": _build_recipe("slow", "slow"),
}

POLICY = """class Policy:
    def score(self, build):
        return [len(test.name) for test in build.tests]

    def learn(self, results):
        pass
"""


def build_csv(builds):
    """Return five tests per build, with durations whose sums depend on the order of addition."""
    rows = (
        f"{build};{'t' * (test + 1)};{test}.{build % 7 + 1};{(build // 2 + test) % 6 == 0:d};{10 * test + build}\n"
        for build in builds
        for test in range(5)
    )
    return "BuildId;Name;Duration;Verdict;SLOC\n" + "".join(rows)


def build_junit_report(day):
    return f"""<testsuites><testsuite name="suite" timestamp="2024-01-0{day}T09:00:00">
<testcase classname="A" name="passes" time="1,200.05{day}"/>
<testcase classname="A" name="fails" time="0.5"><failure/></testcase>
<testcase classname="A" name="flaky" time="0"><flakyFailure/></testcase>
<testcase classname="B" name="skipped"><skipped/></testcase>
<testcase classname="B" name="caf\xe9" status="odd" time="2"/>
<testcase classname="B" name="untimed"/>
</testsuite></testsuites>"""


FILES = {
    "first.csv": build_csv(range(1, 13)),
    "second.csv": build_csv(range(13, 17)),
    "1.xml": build_junit_report(1),
    "2.xml": build_junit_report(2),
    "4.xml": build_junit_report(4),
    "5.xml": build_junit_report(5),
    "shard.xml": '<testsuite><testcase classname="test_a" name="test_a" time="1"/></testsuite>',
    "changes.txt": "M\tsrc/A.java\nR100\tOld.java\tB.java\n",
    "longest.py": POLICY,
    "observations.csv": """test,role,outcome,elapsed_ns,diagnostic,capture_started
a,buggy,fail,5,1 != 2,2024-05-01T12:00:00Z
a,fixed,pass,0,,
a,fixed,pass,0,,
b,buggy,skipped,,,
b,fixed,timeout,,,
""",
    # A duplicate row, a class that ran twice, and each reason for exclusion.
    "rtp/us@toy/us@toy.csv": """travisJobId,testName,index,duration,count,failures,errors,skipped
11,A,0,1.5,2,1,0,0
10,A,0,1.25,2,0,0,0
10,A,0,1.25,2,0,0,0
10,A,1,0.0,2,0,1,0
10,B,2,-1,1,0,0,0
11,B,1,3,1,0,0,1
11,C,2,3,,,,
12,A,0,1,2,0,0,0
""",
    "rtp/tr_all_built_commits.csv": "tr_job_id,git_commit_id\n10,aa\n11,aa\n12,bb\n",
    # As a spreadsheet saves it.
    "sheet.csv": """\ufeffNightly runs\r
Run;Case;Millis;Result;Started\r
late;x;1.200,5;rot;02.03.2024 09:00\r
early;x;7,25;gut;01.03.2024 09:00\r
;;;;\r
""",
}

# Polars formats the stored text of these durations, and another version might format it differently.
FLOATS = {"BuildId": 1, "Name": list("abcde"), "Duration": [1e-7, 2.5e-5, 0.1 + 0.2, 3.0, 1e11], "Verdict": False}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
