/* Calls ANSWER_FUNCTION (observe or oracle) with one input, and writes its answer to descriptor 3.
   It is compiled with the recipe's flags, so it must stay valid in older C standards too. */
#undef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#include <unistd.h>

#include "coleman.h"

int main(int argc, char **argv) {
    char *text;
    size_t size;
    pid_t owner_pid = getpid();
    FILE *answer = open_memstream(&text, &size);
    ANSWER_FUNCTION(argv + 1, answer);
    fclose(answer);
    fflush(NULL);
    if (argc > 0 && getpid() == owner_pid) {
        /* The marker proves that the function returned: one that calls exit(0) has no answer. */
        FILE *answer_file = fdopen(3, "w");
        fwrite(text, 1, size, answer_file);
        fputs(RETURN_MARKER, answer_file);
        fclose(answer_file);
    }
    _exit(0);
}
