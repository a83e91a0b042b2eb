// Runs each input in a child process, and writes the packet. None of the subject's code is linked into it.
// Arguments: the table of inputs, a file that may name the only test to run, and the test timeout in seconds.
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Before GCC 13, -std=c2x lacks these C23 keywords.
#if __STDC_VERSION__ < 202311L
#include <stdbool.h>
#define constexpr const
#define nullptr NULL
#endif

enum { MAX_TESTS = 100'000, MAX_ANSWER_BYTES = 1 << 20, MAX_DIAGNOSTIC_BYTES = 2'000 };
static constexpr int PACKET_FD = 3;
static constexpr int ANSWER_FD = 3;

struct test_case {
    char *name;
    char **argv;
};

struct answer {
    char text[MAX_ANSWER_BYTES];
    size_t size;
    int wait_status;
    bool has_returned;
    bool has_timed_out;
};

static char token[64];
static FILE *packet;
static double timeout_seconds;
static volatile sig_atomic_t child_pid, is_timer_expired;

[[nodiscard]] static char *read_field(FILE *file) {
    char *text = nullptr;
    size_t capacity = 0;
    return file && getdelim(&text, &capacity, 0, file) >= 0 ? text : nullptr;
}

static void begin_record(const char *event) { fprintf(packet, "\n%s {\"event\":\"%s\"", token, event); }

static void end_record() {
    fputs("}\n", packet);
    fflush(packet);
}

static void write_json_string(const char *prefix, const char *text) {
    fprintf(packet, "%s\"", prefix);
    for (; *text; text++) fprintf(packet, (unsigned char)*text < 32 || strchr("\"\\", *text) ? "\\u%04x" : "%c", *text);
    fputc('"', packet);
}

// An answer may contain any bytes, so all but printable ASCII is escaped.
static void write_diagnostic(const char *label, const struct answer *answer) {
    if (answer->has_timed_out) {
        fprintf(packet, "%s exceeded guards.test_timeout_seconds (%g s)\\n", label, timeout_seconds);
    } else if (WIFSIGNALED(answer->wait_status)) {
        int signal_number = WTERMSIG(answer->wait_status);
        fprintf(packet, "%s was ended by signal %d (%s)\\n", label, signal_number, strsignal(signal_number));
    } else if (!answer->has_returned) {
        fprintf(packet, "%s exited with status %d and no answer under 1 MiB\\n", label, WEXITSTATUS(answer->wait_status));
    } else {
        fprintf(packet, "%s: ", label);
        for (size_t index = 0; index < answer->size && index < MAX_DIAGNOSTIC_BYTES; index++) {
            unsigned char byte = answer->text[index];
            fprintf(packet, byte < 32 || byte > 126 || byte == '"' || byte == '\\' ? "\\\\x%02x" : "%c", byte);
        }
        fputs("\\n", packet);
    }
}

static void handle_timeout([[maybe_unused]] int signal_number) {
    is_timer_expired = true;
    kill(child_pid, SIGKILL);
}

// Zero cancels the timer.
static void set_timer(double seconds) {
    long long microseconds = seconds * 1e6;
    struct itimerval timer = {.it_value = {.tv_sec = microseconds / 1'000'000, .tv_usec = microseconds % 1'000'000}};
    setitimer(ITIMER_REAL, &timer, nullptr);
}

static void run_program(char *program, char **argv, struct answer *answer) {
    // A pipe would stay open for as long as any process that the subject leaves running.
    FILE *answer_file = tmpfile();
    if (!answer_file) exit(1);
    // At the limit on processes, those that the previous test left may not have been reaped yet.
    while ((child_pid = fork()) < 0) nanosleep(&(struct timespec){.tv_nsec = 1'000'000}, nullptr);
    if (child_pid == 0) {
        setpgid(0, 0);
        dup2(fileno(answer_file), ANSWER_FD);
        argv[0] = program;
        if (freopen("/dev/null", "r", stdin)) execv(program, argv);
        _exit(127);
    }
    is_timer_expired = false;
    set_timer(timeout_seconds);
    while (waitpid(child_pid, &answer->wait_status, 0) < 0 && errno == EINTR) {}
    set_timer(0);
    kill(-child_pid, SIGKILL);
    rewind(answer_file);
    size_t file_size = fread(answer->text, 1, MAX_ANSWER_BYTES, answer_file), marker_size = strlen(RETURN_MARKER);
    fclose(answer_file);
    answer->size = file_size - marker_size;
    answer->has_timed_out = is_timer_expired && WIFSIGNALED(answer->wait_status);
    answer->has_returned = !answer->wait_status && file_size >= marker_size &&
                           !memcmp(answer->text + answer->size, RETURN_MARKER, marker_size);
}

[[nodiscard]] static long long read_clock_ns() {
    struct timespec now = {};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

[[nodiscard]] static const char *classify_outcome(const struct answer *expected, const struct answer *actual) {
    if (!expected->has_returned) return "error";
    if (!actual->has_returned) return actual->has_timed_out ? "timeout" : "crash";
    return expected->size == actual->size && !memcmp(expected->text, actual->text, actual->size) ? "pass" : "fail";
}

static void run_test(const struct test_case *test) {
    static struct answer expected, actual;
    begin_record("start");
    write_json_string(",\"test\":", test->name);
    end_record();
    run_program("../build/oracle", test->argv, &expected);
    long long started_ns = read_clock_ns();
    run_program("../build/observe", test->argv, &actual);
    long long elapsed_ns = read_clock_ns() - started_ns;
    const char *outcome = classify_outcome(&expected, &actual);
    begin_record("result");
    write_json_string(",\"test\":", test->name);
    fprintf(packet, ",\"outcome\":\"%s\",\"elapsed_ns\":%lld", outcome, elapsed_ns);
    if (strcmp(outcome, "pass")) {
        fputs(",\"diagnostic\":\"", packet);
        write_diagnostic("oracle", &expected);
        write_diagnostic("subject", &actual);
        fputc('"', packet);
    }
    end_record();
}

// Returns the number of tests that it stored in `tests`.
[[nodiscard]] static int read_tests(FILE *table, const char *only_test, struct test_case *tests) {
    int test_count = 0;
    for (char *name; (name = read_field(table));) {
        int value_count = atoi(read_field(table));
        struct test_case test = {.name = name, .argv = calloc(value_count + 2, sizeof(char *))};
        for (int index = 1; index <= value_count; index++) test.argv[index] = read_field(table);
        if (!only_test || !strcmp(only_test, name)) tests[test_count++] = test;
    }
    return test_count;
}

int main(int argc, char **argv) {
    static struct test_case tests[MAX_TESTS];
    if (argc != 4 || scanf("%63s", token) != 1) return 1;
    packet = fdopen(PACKET_FD, "w");
    FILE *table = fopen(argv[1], "r");
    if (!packet || !table) return 1;
    int test_count = read_tests(table, read_field(fopen(argv[2], "r")), tests);
    fclose(table);
    timeout_seconds = atof(argv[3]);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle_timeout}, nullptr);
    begin_record("discovered");
    fputs(",\"tests\":[", packet);
    for (int index = 0; index < test_count; index++) write_json_string(index ? "," : "", tests[index].name);
    fputc(']', packet);
    end_record();
    for (int index = 0; index < test_count; index++) run_test(&tests[index]);
    begin_record("end");
    fprintf(packet, ",\"results\":%d", test_count);
    end_record();
}
