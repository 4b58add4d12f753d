#include "support/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int files_provide(const char *variable, const char *text)
{
    int file = memfd_create(variable, 0);
    char path[32];

    CHECK(file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    setenv(variable, path, true);
    return file;
}

const char *files_read(int file)
{
    static char text[1 << 16];
    ssize_t length = read(file, text, sizeof(text) - 1);

    CHECK(length >= 0);
    text[length] = '\0';
    return text;
}
