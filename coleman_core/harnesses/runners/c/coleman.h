/* The functions that a C fixture defines. `input` is one row of the recipe's table, terminated by a null pointer.
   A test passes if both functions return, having written the same bytes to `answer`. */
#ifndef COLEMAN_H
#define COLEMAN_H

#include <stdio.h>

/* Calls the subject. Any .c file of the fixture except oracle.c may define it. */
void observe(char **input, FILE *answer);

/* Computes the expected answer. It is defined in oracle.c, which is linked without the subject. */
void oracle(char **input, FILE *answer);

#endif
